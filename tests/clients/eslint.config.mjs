// For all the repository's JavaScript and TypeScript. `make lint` runs ESLint from the root, so paths are relative to that.
import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig(
  { ignores: ["**/.venv/", ".tools/", "bin/", "**/dist/"] },
  js.configs.recommended,
  { ignores: ["internal/api/console/page/"], languageOptions: { globals: globals.node } },
  { files: ["internal/api/console/page/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["internal/api/console/*.d.ts"], extends: [typescript.configs.strict] },
  {
    files: ["clients/**/*.ts", "examples/**/*.mts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { project: "tsconfig.json", tsconfigRootDir: import.meta.dirname } },
  },
);
