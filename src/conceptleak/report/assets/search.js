"use strict";

// What a file adds to a concept's name, in a column such as edema_logit or true_edema.
const ROLES = "logits?|prob[a-z]*|scores?|pred[a-z]*|hat|true|truth|gold|gt";
const ROLE = new RegExp(`^(${ROLES})[ .:-]|[ .:-](${ROLES})$`);

/** Text as it is compared: without case, accents, direction marks or underscores. */
function plain(text) {
  return text.normalize("NFKD").replace(/[\p{M}\p{Cf}]/gu, "").replace(/[\s_|∣]+/g, " ").toLowerCase();
}

/** The items that a query finds, each with the term that matched.
 *
 * Whole words win over parts, so that "c1" does not find "c10", nor "7" the threshold 0.7.
 * A path's own number is found only as "path 5". A file's column finds its concept.
 */
function search(items, termsOf, query) {
  const wanted = plain(query).trim().replace(/^class (?=.{4})/, "");
  const literal = wanted.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const whole = new RegExp(`(?<![\\p{L}\\p{N}]|\\d[.,]|\\de-)${literal}(?![\\p{L}\\p{N}%]|[.,]\\d)`, "u");
  const isPath = (text) => /^path \d+$/.test(text);
  const terms = items.map((item) => termsOf(item).map((term) => [term, plain(term)]));
  const having = (matches) => {
    const found = new Map();
    items.forEach((item, index) => {
      const match = terms[index].find(([, text]) => (isPath(text) ? text === wanted : matches(text)));
      if (match) found.set(item, match[0]);
    });
    return found;
  };
  const words = having((text) => whole.test(text));
  if (words.size) return words;
  const parts = having((text) => text.includes(wanted) || text.includes(plain(query)));
  return parts.size || !ROLE.test(wanted) ? parts : search(items, termsOf, wanted.replace(ROLE, ""));
}

function spell(number) {
  return number.toLocaleString("en");
}
