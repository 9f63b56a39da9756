"""Labels each cell of a table with its column's heading, which a narrow screen shows beside it."""

import re
from itertools import cycle

TABLE = re.compile(r"<table>.*?</table>", re.DOTALL)
HEADING = re.compile(r"<th(?: [^>]*)?>(.*?)</th>", re.DOTALL)
TAG = re.compile(r"<[^>]+>")


def on_page_content(content, **_):
    return TABLE.sub(_with_labels, content)


def _with_labels(found):
    table = found[0]
    # The headings are already escaped as text, but an attribute needs its quotes escaped too.
    headings = [TAG.sub("", heading).replace('"', "&quot;") for heading in HEADING.findall(table)]
    labels = cycle(headings)
    return re.sub(r"<td\b", lambda _: f'<td data-label="{next(labels)}"', table)
