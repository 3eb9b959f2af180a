"""The top of an HTML report as an SVG, for the README: `report_picture.py REPORT.html > docs/report.svg`."""

import re
import sys
from pathlib import Path
from xml.etree import ElementTree

WIDTH, HEIGHT = 1000, 460


def main(path):
    page = Path(path).read_text()
    style = re.search(r"<style>(.*?)</style>", page, re.S)[1].replace("light dark", "light")
    body = page.partition("<body>")[2].partition("</table>")[0] + "</table>"
    body = re.sub(r"/\S+/\.pinproof/", ".pinproof/", body).replace("<details open>", '<details open="">')
    unclosed = [tag for tag in ("div", "details") if body.count(f"<{tag}") > body.count(f"</{tag}>")]
    picture = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" height="{HEIGHT}">\n'
        f'<rect width="100%" height="100%" fill="#fff"/><foreignObject width="{WIDTH}" height="{HEIGHT}">\n'
        f'<body xmlns="http://www.w3.org/1999/xhtml"><style>{style}</style>{body}'
        f"{''.join(f'</{tag}>' for tag in unclosed)}</body></foreignObject></svg>"
    )
    ElementTree.fromstring(picture)  # a browser shows nothing of an SVG that is not well formed
    print(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
