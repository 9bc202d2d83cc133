# The command needs only the standard library. pre-commit hands `additional_dependencies` to pip, and `--no-deps` there
# spares it PyTorch.
- id: torchdevice-check
  name: jupyter-torchdevice check
  description: Find PyTorch device errors in notebooks and scripts, without running them.
  entry: jupyter-torchdevice check
  language: python
  additional_dependencies: [--no-deps]
  types_or: [python, jupyter]
  files: \.(py|ipynb)$
  require_serial: true # with --fix, two notebooks may edit one module

- id: torchdevice-port
  name: jupyter-torchdevice port
  description: Rewrite notebooks and scripts to run on the best device of any machine.
  entry: jupyter-torchdevice port
  language: python
  additional_dependencies: [--no-deps]
  types_or: [python, jupyter]
  files: \.(py|ipynb)$
  require_serial: true
