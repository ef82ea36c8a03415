// For all the repository's JavaScript. `make lint` runs ESLint from the root, so paths are relative to that.
import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/.venv/", ".tools/", "bin/", "dist/"] },
  js.configs.recommended,
  { ignores: ["internal/api/console/page/"], languageOptions: { globals: globals.node } },
  { files: ["internal/api/console/page/*.js"], languageOptions: { globals: globals.browser } },
];
