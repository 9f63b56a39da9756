"""Reads a report's page."""

from bs4 import BeautifulSoup


def soup_of(html):
    return BeautifulSoup(html, "html.parser")


def cells(soup, section):
    """The texts of each row of the tables in a section, without their headings."""
    rows = soup.select(f"#{section} tr")
    return [
        [" ".join(cell.get_text(" ").split()) for cell in row("td")] for row in rows if row("td")
    ]
