"""Markdown as GitHub's own parser, cmark-gfm, reads it."""

import html
import re

import cmarkgfm
from cmarkgfm.cmark import Options


def to_html(markdown):
    return cmarkgfm.github_flavored_markdown_to_html(markdown, options=Options.CMARK_OPT_UNSAFE)


def outside_code(markdown):
    """The HTML in which GitHub goes on to look for mentions, references and emoji."""
    return re.sub(r"(?s)<pre.*?</pre>|<code>.*?</code>", "", to_html(markdown))


def table_rows(markdown):
    rows = re.findall(r"(?s)<tr>(.*?)</tr>", to_html(markdown))
    return [" ".join(html.unescape(re.sub(r"<[^>]*>", "", row)).split()) for row in rows]
