// Paths are relative to the repository's root, where the lint test runs ESLint.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  { files: ["compat-tests/**/*.js"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
  { files: ["**/console_test.js"], languageOptions: { globals: globals.browser } },
  {
    files: ["console/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      "no-eval": "error",
      // Records must only ever become text.
      "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc"].map((property) => ({ property }))],
    },
  },
];
