"""`jupyter-torchdevice`, on files as people have them."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

import jupyter_torchdevice
from jupyter_torchdevice.hosts.cli.main import main

PICK = (
    "import torch\n"
    "device = 'cuda' if torch.cuda.is_available() else 'mps' if torch.backends.mps.is_available() else 'cpu'\n"
)
FAULTY = "x = torch.ones(3, device=device)\nx.numpy()  # é\n"
FROM_COLAB = ["!pip install torch\nimport torch", "%%time\nmodel = torch.nn.Linear(3, 1).cuda()  # é"]


def notebook(*cells, language="python"):
    made = [nbformat.v4.new_markdown_cell("# Title"), *map(nbformat.v4.new_code_cell, cells)]
    made[-1].outputs = [nbformat.v4.new_output("stream", text="kept\n")]
    return nbformat.writes(nbformat.v4.new_notebook(cells=made, metadata={"language_info": {"name": language}}))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, files=()):
        for name, content in dict(files).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(arguments), *capsys.readouterr()

    return run


def test_text_has_the_cell_the_line_and_the_code_around_it(run):
    status, out, _ = run("check", "--device=mps", "a.ipynb", files={"a.ipynb": notebook(PICK, FAULTY)})
    assert status == 1
    assert out.splitlines() == [
        "a.ipynb:cell 3:2:1: error[host-conversion] [*] `x` is on mps:0, and is needed on the CPU here",
        "  |",
        "1 | x = torch.ones(3, device=device)",
        "2 | x.numpy()  # é",
        "  | ^^^^^^^^^",
        "  |",
        "  = help: Copy x to the CPU for NumPy (cell 3, line 2)",
        "",
        "Found 1 error.",
        "[*] 1 fixable with the `--fix` option.",
    ]


def test_json_has_each_problem_once_for_all_machines(run):
    files = {"a.ipynb": notebook(PICK, FAULTY), "src/b.py": PICK + FAULTY, "fine.py": PICK}
    status, out, _ = run("check", "--format=json", ".", "a.ipynb", files=files)
    items = json.loads(out)
    assert status == 1
    assert all(item.pop("summary") for item in items)
    common = {"kind": "host-conversion", "severity": "error", "fix": "copy-to-host"}
    assert items == [
        {"path": "a.ipynb", "cell": 3, "line": 2, **common},
        {"path": str(Path("src/b.py")), "cell": None, "line": 4, **common},
    ]
    assert run("check", "--format=json", "--device=cpu", ".")[:2] == (0, "[]\n")


def test_a_warning_alone_passes(run):
    script = "import torch\nnet = torch.nn.Linear(3, 1)\nwhile True:\n    net(torch.ones(3)).backward()\n"
    status, out, _ = run("check", "a.py", files={"a.py": script})
    assert (status, out.count("warning[on-cpu]")) == (0, 1)


FORMS = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("name", ["a.ipynb", "a.py"])
def test_a_fix_changes_nothing_but_its_line(run, name, form):
    text = PICK + FAULTY if name == "a.py" else notebook(PICK, FAULTY)
    status, out, _ = run("check", "--diff", name, files={name: form(text)})
    assert (status, Path(name).read_bytes()) == (1, form(text))
    assert "+x.cpu().numpy()  # é" in out.splitlines()
    assert run("check", "--fix", name)[0] == 0
    assert Path(name).read_bytes() == form(text.replace("x.numpy()", "x.cpu().numpy()"))


@pytest.mark.skipif(not shutil.which("git"), reason="needs git, to apply the diff")
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("command", [["check", "--fix"], ["port"]], ids=" ".join)
def test_a_diff_that_is_piped_on_windows_applies(run, monkeypatch, command, form):
    script = form("import torch\n\f\ntorch.nn.Linear(3, 1).cuda()(torch.ones(3))  # é\nprint('done')")
    run(*command, "written.py", files={"written.py": script, "patched.py": script})
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), "cp1252", newline="\r\n"))
    main([command[0], "--diff", "patched.py"])
    subprocess.run(["git", "apply", "-p0"], input=pipe.getvalue(), check=True)
    assert Path("patched.py").read_bytes() == Path("written.py").read_bytes() != script


def test_there_is_one_version(capsys):
    version, root = jupyter_torchdevice.__version__, Path(__file__).parents[1]
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"jupyter-torchdevice {version}\n"
    assert f'\nversion = "{version}"\n' in (root / "pyproject.toml").read_text()
    for folder in ("js", "js/vscode", "jupyter_torchdevice/labextension"):
        assert json.loads((root / folder / "package.json").read_text())["version"] == version


def test_a_script_keeps_its_declared_encoding(run):
    text = f"# coding: latin-1\n{PICK}{FAULTY}"
    run("check", "--fix", "a.py", files={"a.py": text.encode("latin-1")})
    assert Path("a.py").read_bytes() == text.replace("x.numpy()", "x.cpu().numpy()").encode("latin-1")


def test_port_keeps_the_rest_of_the_notebook_and_a_second_changes_nothing(run):
    text = notebook(*FROM_COLAB)
    status, out, _ = run("port", "--diff", "a.ipynb", files={"a.ipynb": text})
    assert (status, Path("a.ipynb").read_bytes()) == (0, text.encode())
    assert "-model = torch.nn.Linear(3, 1).cuda()  # é" in out
    assert run("port", "a.ipynb")[:2] == (0, "Ported a.ipynb\n")
    ported = Path("a.ipynb").read_bytes()
    before, after = json.loads(text), json.loads(ported)
    assert [cell.pop("source") for cell in before["cells"]] != [cell.pop("source") for cell in after["cells"]]
    assert before == after
    assert run("port", "a.ipynb")[:2] == (0, "")
    assert Path("a.ipynb").read_bytes() == ported
    assert run("check", "a.ipynb")[0] == 0


def test_a_problem_in_an_imported_module_is_reported_once_and_there(run):
    files = {"course/helper.py": "def show(x):\n    return x.numpy()\n"}
    files |= {
        f"course/{name}.ipynb": notebook(PICK, "import helper\nhelper.show(torch.ones(3).to(device))") for name in "ab"
    }
    status, out, _ = run("check", "course", files=files)
    assert (status, out.count("error[")) == (1, 1)
    assert out.startswith(f"{Path('course/helper.py')}:2:12:")
    assert f"reached from {Path('course/a.ipynb')}:cell 3:2" in out
    assert run("check", "--fix", "course")[0] == 0


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("bad.ipynb", '{"nbformat": 3, "worksheets": []}', "nbformat 3"),
        ("bad.ipynb", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("bad.ipynb", notebook(PICK)[:-40], "truncated"),
        ("bad.py", "x = 1\n<<<<<<< HEAD\n", "merge conflict markers, from line 2"),
        ("bad.py", "print 'hello'\n", "not valid Python, at line 1"),
        ("bad.py", "x = 1\n".encode("utf-16"), "not UTF-8"),
        ("bad.py", "#" * 1_000_001, "larger than 1 MB"),
        ("bad.txt", "", "neither"),
        ("bad.py", None, "no such file"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_file_gets_one_line_and_the_others_are_done(run, name, content, cause):
    files = {"good.py": PICK + FAULTY} | ({} if content is None else {name: content})
    status, out, err = run("check", name, "good.py", files=files)
    [line] = err.splitlines()
    assert status == 2
    assert line.startswith(f"error: {name}: ")
    assert cause in line
    assert "good.py:4:1: error" in out


def test_what_is_not_the_users_python_is_passed_over(run):
    files = dict.fromkeys([".ipynb_checkpoints/a.py", "env/lib/a.py", "._a.py"], PICK + FAULTY)
    files |= {"env/pyvenv.cfg": "", "r.ipynb": notebook("x <- 1", language="R")}
    assert run("check", ".", files=files) == (0, "Found no file to check.\n", "")


def test_a_cell_that_does_not_parse_is_skipped_and_said(run):
    status, _, err = run("check", "a.ipynb", files={"a.ipynb": notebook(PICK, "def todo(:", FAULTY)})
    assert (status, err) == (1, "warning: a.ipynb:cell 3: skipped, since it is not valid Python\n")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such file names")
@pytest.mark.parametrize("option", ["--format=text", "--format=json", "--format=github", "--diff"])
def test_the_users_text_stays_text(run, option):
    name, code = "a,b\n::warning::\x1b[2J.py", "{'\x1b[2J%0A': torch.ones(3).to(device)}['\x1b[2J%0A'].numpy()\n"
    _, out, err = run("check", option, ".", files={name: PICK + code})
    assert "[2J" in out
    assert "\x1b" not in out + err
    assert not any(line.startswith("::warning") for line in (out + err).splitlines())
    if option == "--format=github":
        [line] = out.splitlines()
        assert line.startswith("::error title=torchdevice (host-conversion),file=a%2Cb%0A%3A%3Awarning")
        assert "%250A" in line


TRAINED = "import torch\nnet = torch.nn.Linear(3, 1){}\ntorch.optim.SGD(net.parameters())\n"
DOUBLING = "def f0(x): return net(x)\n" + "".join(f"def f{n + 1}(x): return f{n}(f{n}(x))\n" for n in range(30))


@pytest.mark.parametrize(
    ("script", "status", "reason"),
    [
        (TRAINED.format(""), 0, "Edited. PyTorch leaves a model on the CPU"),
        ("print(1)\n", 0, "Unchanged. Found no model"),
        (PICK + TRAINED.format(".to(device)"), 0, "Unchanged. This runs on the best device of any machine already"),
        (
            TRAINED.format("") + "fast = False\nif fast: net.cuda()\n",
            0,
            "`net` stays on the CPU: `fast` (a.py, line 5)",
        ),
        (TRAINED.format("") + "import zoo\nzoo.fit(net)\n", 1, "`net` is not moved: `zoo.fit(net)` (a.py, line 5)"),
        (TRAINED.format("") + DOUBLING + "f30(torch.ones(3))\n", 1, "(a.py, line 35) is past the limits"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_port_says_what_it_did_or_why_not(run, script, status, reason):
    found, _, err = run("port", "a.py", files={"a.py": script})
    assert found == status
    assert reason in err
    assert (Path("a.py").read_text() != script) == reason.startswith("Edited")


@pytest.mark.parametrize(
    "files",
    [{"a.py": TRAINED.format("") + DOUBLING + "f30(1)"}, {"a.ipynb": notebook("def todo(:")}, {"a.py": "print 1"}],
    ids=["limit", "cell", "file"],
)
def test_check_does_not_clear_what_it_could_not_read(run, files):
    assert run("check", ".", files=files)[1] == "Could not check all of 1 file. Nothing was found in what was read.\n"


def test_by_default_a_notebook_need_not_serve_xpu(run):
    script = PICK + TRAINED.format(".to(device)") + "while True: net(torch.ones(3, device=device)).backward()\n"
    assert "on-cpu" not in run("check", "a.py", files={"a.py": script})[1]
    assert "on-cpu" in run("check", "--device=xpu", "a.py")[1]


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
def test_no_link_leads_an_edit_into_an_installed_package(run):
    code = "import torch\ndef put(x):\n    return x.cuda()\nput(torch.ones(1))\n"
    files = {"env/site-packages/kit/__init__.py": code, "course/a.py": "import kit\nkit.put(1)\n"}
    run("check", "course", files=files)
    Path("course/kit").symlink_to("../env/site-packages/kit")
    Path("course/linked.py").symlink_to("../env/site-packages/kit/__init__.py")
    assert run("port", "course")[0] == 0
    status, _, err = run("port", "course/linked.py")
    assert (status, "installed package" in err) == (2, True)
    assert Path("env/site-packages/kit/__init__.py").read_text() == code


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full disk")
def test_output_to_a_full_disk_is_one_line(tmp_path):
    (tmp_path / "a.py").write_text(PICK + FAULTY)
    code = "import sys; from jupyter_torchdevice.hosts.cli.main import main; sys.exit(main())"
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-c", code, "check", tmp_path], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, b"error: cannot write the output: No space left on device\n")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such file names")
@pytest.mark.parametrize("command", ["check", "check --diff", "port --diff"])
def test_no_line_starts_as_a_workflow_command_does(run, command):
    script = PICK + "'''\n::error::a docstring\n'''; " + FAULTY
    _, out, err = run(*command.split(), "::error::a.py", files={"::error::a.py": script})
    assert "::error::" in out
    assert not any(line.lstrip().startswith("::") for line in (out + err).splitlines())


def test_it_runs_no_user_code_and_imports_neither_torch_nor_ipython(tmp_path):
    (tmp_path / "a.py").write_text(f"open('ran', 'w')\n{PICK}torch.ones(3).cuda()\n")
    code = (
        "import sys; from jupyter_torchdevice.hosts.cli.main import main;"
        f"assert (main(['check', {str(tmp_path)!r}]), main(['port', {str(tmp_path)!r}])) == (1, 0);"
        "assert not {'torch', 'IPython'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not Path("ran").exists()
