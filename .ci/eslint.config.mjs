// .ci/run copies this to where it installs ESLint.
import js from "@eslint/js";

// The viewer's files share one scope, and tsc checks their names together.
export default [js.configs.recommended, { languageOptions: { sourceType: "script" }, rules: { "no-undef": "off" } }];
