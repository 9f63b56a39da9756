"""Made-up problems for `blunt demo` and the manual."""
