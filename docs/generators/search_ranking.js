// Sphinx calls `Scorer.score` for each result. `search_ranking.py` puts WEIGHTS in front of this text.

document.addEventListener("DOMContentLoaded", () => {
  const stemmer = new Stemmer();
  const words = splitQuery((new URLSearchParams(location.search).get("q") ?? "").toLowerCase());
  const stems = words.filter((word) => !stopwords.has(word)).map((word) => stemmer.stemWord(word));
  Scorer.score = ([page, , , , score, , kind]) => {
    if (kind !== "text") return 100 + score; // the query is the name of a function, or a heading
    return stems.reduce((sum, stem) => sum + (Object.hasOwn(WEIGHTS[page], stem) ? WEIGHTS[page][stem] : 0), 0);
  };
});
