from blunt.cli import main

main()
