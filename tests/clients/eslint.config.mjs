// For all the repository's JavaScript. `make lint` runs ESLint from the root, so paths are relative to that.
import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/.venv/", ".tools/", "bin/", "dist/"] },
  js.configs.recommended,
  { ignores: ["internal/admin/page/"], languageOptions: { globals: globals.node } },
  { files: ["internal/admin/page/*.js"], languageOptions: { globals: globals.browser } },
];
