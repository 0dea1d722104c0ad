"""Ranks the manual's search results by how much each page says about the words that were typed.

Sphinx by itself scores a page by its one best word, so most pages tie, and are listed in alphabetical order. This
weighs each word of each page by the usual formula, BM25. `search_ranking.js` adds up the weights of the query's words.
"""

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.search.en import SearchEnglish

_HEADING_WEIGHT, _TITLE_WEIGHT = 5, 30  # how many mentions in the text a mention in each counts as
_SATURATION, _LENGTH_PENALTY = 3.0, 0.75  # BM25's k1 and b
# These mention every term in passing, so a page that is about it goes first.
_REFERENCE = {"glossary", "architecture", "extending", "names", "generated/api", "generated/gallery"}
_ENGLISH = SearchEnglish({})


def _mentions(page: nodes.document) -> Counter[str]:
    def stems(text: str, times: int) -> Counter[str]:
        return Counter([_ENGLISH.stem(word.lower()) for word in _ENGLISH.split(text)] * times)

    title, *headings = (each.astext() for each in page.findall(nodes.title))
    return stems(page.astext(), 1) + stems(" ".join(headings), _HEADING_WEIGHT) + stems(title, _TITLE_WEIGHT)


def _weights(pages: dict[str, Counter[str]]) -> dict[str, dict[str, float]]:
    usual_length = sum(words.total() for words in pages.values()) / len(pages)
    pages_with = Counter(word for words in pages.values() for word in words)
    weights = {}
    for name, words in pages.items():
        damping = _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * words.total() / usual_length)
        scale = 0.5 if name in _REFERENCE else 1
        weights[name] = {
            word: round(scale * math.log(1 + len(pages) / pages_with[word]) * count / (count + damping), 2)
            for word, count in words.items()
        }
    return weights


def _write_scorer(app: Any, error: Exception | None) -> None:
    if error is None and app.builder.name == "html":
        weights = _weights({name: _mentions(app.env.get_doctree(name)) for name in sorted(app.env.found_docs)})
        scorer = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
        text = f"const WEIGHTS = {json.dumps(weights, separators=(',', ':'))};\n{scorer}"
        (Path(app.outdir) / "_static" / "search_ranking.js").write_text(text, encoding="utf-8")


def _load_scorer(app: Any, page: str, *_: Any) -> None:
    if page == "search":
        app.add_js_file("search_ranking.js")


def setup(app: Any) -> None:
    app.connect("html-page-context", _load_scorer)
    app.connect("build-finished", _write_scorer)
