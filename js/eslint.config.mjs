import typescript from 'typescript-eslint';

export default typescript.config({ ignores: ['vscode'] }, typescript.configs.recommendedTypeChecked, {
  languageOptions: { parserOptions: { projectService: true } },
});
