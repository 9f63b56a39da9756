// The search index reads a leading hyphen as "not", and finds nothing for a flag such as --label.
document.querySelector("[data-md-component=search-query]").addEventListener("input", ({ target }) => {
  const words = target.value.replace(/(^|\s)-+/g, "$1");
  if (words !== target.value) target.value = words;
});
