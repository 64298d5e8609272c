"use strict";

/** The items that a query finds. A whole name wins over parts, so that "c1" does not find "c10". */
function search(items, termsOf, query) {
  const wanted = query.trim().toLowerCase();
  const terms = items.map((item) => `|${termsOf(item).toLowerCase()}|`);
  const having = (text) => items.filter((_, index) => terms[index].includes(text));
  const whole = having(`|${wanted}|`);
  return whole.length ? whole : having(wanted);
}

function spell(number) {
  return number.toLocaleString("en");
}
