/** Bundle the extension into the Python package, or into the file that is named. The same sources give the same bytes. */

import { copyFile } from 'node:fs/promises';

import { createVSIX } from '@vscode/vsce';
import { build } from 'esbuild';

const shared = { bundle: true, outdir: 'dist', target: 'es2022' };
await build({ ...shared, entryPoints: ['src/extension.ts'], platform: 'node', external: ['vscode'] });
await build({ ...shared, entryPoints: ['src/renderer.ts'], format: 'esm', loader: { '.css': 'text' } });

await copyFile('../../LICENSE', 'LICENSE');

process.env.SOURCE_DATE_EPOCH = String(Date.UTC(2000, 0) / 1000);
process.env.TZ = 'UTC';
await createVSIX({
  packagePath: process.argv[2] ?? '../../jupyter_torchdevice/hosts/vscode/jupyter-torchdevice.vsix',
  dependencies: false,
  allowMissingRepository: true,
});
