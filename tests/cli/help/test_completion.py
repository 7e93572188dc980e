"""Types into a real bash, which has loaded our completion and nothing else."""

import os
import pty
import select
import shutil
import subprocess

import pytest
from cli_helpers import MOCK, ROOT, command_names, f32, options_of
from command import COMMAND, ENVIRONMENT, TIMEOUT_SECONDS, run
from tensor_files import write_model, write_safetensors

# Ctrl-X prints the line as it stands between two marks, and clears it.
STARTUP = r"""
source "$COMPLETION"
bind -x '"\C-x": printf "\1%s\2" "$READLINE_LINE"; READLINE_LINE='
printf '\1\2'
"""


class Bash:
    def __init__(self):
        with open(".bashrc", "w") as startup:
            startup.write(STARTUP)
        self.terminal, other_end = pty.openpty()
        variables = ENVIRONMENT | {
            "COMPLETION": str(ROOT / "cli/help/rmsnorm.bash"),
            "HOME": os.getcwd(),
            "HISTFILE": "",
            "INPUTRC": os.devnull,
            "LC_ALL": "C.UTF-8",
            "PATH": f"{os.path.dirname(COMMAND)}:{os.environ['PATH']}",
            "RMSNORM_PLUGIN_PATH": MOCK,
            "TERM": "xterm",
        }
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), other_end)
        self.process = subprocess.Popen(
            ["bash", "--norc", "-i"], env=variables, start_new_session=True, **streams
        )
        os.close(other_end)
        self.type("source .bashrc\n")

    def type(self, keys):
        """Returns what is printed between the marks."""
        os.write(self.terminal, keys.encode())
        screen = b""
        while b"\2" not in screen:
            assert select.select([self.terminal], [], [], TIMEOUT_SECONDS)[0], screen
            screen += os.read(self.terminal, 4096)
        return screen.partition(b"\1")[2].partition(b"\2")[0].decode()

    def after_tab(self, line):
        return self.type(f"{line}\t\x18")

    def offers(self, line):
        """Esc * inserts all that bash would offer."""
        return set(self.type(f"{line}\x1b*\x18").removeprefix(line.rpartition(" ")[0]).split())

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


@pytest.fixture
def bash(scratch_folder):
    shell = Bash()
    yield shell
    shell.close()


def assert_completions(bash, *pairs):
    """Each pair has what is typed after "rmsnorm", and what Tab must add to it."""
    for typed, added in pairs:
        assert bash.after_tab(f"rmsnorm {typed}") == f"rmsnorm {typed}{added}"


def test_every_command_and_option(bash):
    assert bash.offers("rmsnorm ") == bash.offers("rmsnorm help ") == set(command_names())
    for name in "", *command_names():
        expected = set(options_of(run(f"help {name}").stdout))
        assert bash.offers(f"rmsnorm {name} --") == expected


def test_commands_and_options(bash):
    os.mkdir("check")  # This must not turn the command into a folder's name.
    assert_completions(
        bash,
        ("che", "ck "),
        ("--json --backend cpu con", "form "),
        ("--eps 1 forward --gate-o", "rder "),
        ("forward --gra", ""),
        ("backward --grad-", "residual "),
        ("forward -- --we", ""),
        ("nothing ", ""),
    )
    assert "--shape" in bash.offers("rmsnorm bench ")


def test_named_values(bash):
    open("bfile", "w").close()
    assert bash.offers("rmsnorm forward --input-dtype ") == {"f32", "bf16", "f16", "f64"}
    assert bash.offers("rmsnorm explain --statistic ") == {"rms", "l2", "l2-clamped"}
    assert_completions(
        bash,
        ("forward --rounding b", "efore-weight "),
        ("forward --rounding=b", "efore-weight "),
        ("forward --round b", "efore-weight "),
        ("forward --rounding 'b", "efore-weight' "),
        ("bench --modulate t", "oken "),
        ("bench --dtype f32,b", "f16 "),
        ("bench --dtype=f32,b", "f16 "),
        ("diff --raw-dtype b", "f16 "),
        ("diff --raw-dtype bfi", "le "),
        ("diff --raw-dtype=w.bin=b", "f16 "),
        ("forward --eps b", ""),
        ("forward --exact-sum b", "file "),
    )


def test_backends(bash):
    shutil.copy(MOCK, "rmsnorm-mine.so")
    assert {"auto", "cpu", "reference", "mock"} <= bash.offers("rmsnorm check ")
    assert_completions(
        bash,
        ("check cpu re", "ference "),
        ("check --eps 1 cpu --json mo", "ck "),
        ("bench --backend=re", "ference "),
        ("conform cpu:", "0 "),
        ("conform ./rm", "snorm-mine.so "),
        ("check cpu cpu r", "msnorm-mine.so "),
    )


def test_files(bash):
    os.mkdir("some folder")
    open("some folder/é x.npy", "w").close()
    assert_completions(
        bash,
        ("forward so", r"me\ folder/"),
        (r"forward some\ folder/é", r"\ x.npy "),
        ('forward "some folder/', 'é x.npy" '),
        ("forward --weight=so", r"me\ folder/"),
        ("forward x -o ~/so", r"me\ folder/"),
        ("backends > so", r"me\ folder/"),
        (r"check cpu some\ folder/é\ x.npy so", r"me\ folder/"),
        ("conform 'é é' --qu", "ick "),
        ("forward x so", ""),
    )


def test_the_cursor_need_not_be_at_the_end(bash):
    back = "\2" * len(" x.npy")  # Ctrl-B
    assert bash.after_tab(f"rmsnorm forw x.npy{back}") == "rmsnorm forward x.npy"


def test_tensors_and_layers(bash):
    write_safetensors("a & b.safetensors", {"dx": f32([1]), "dweight": f32([1])})
    write_model("my model", {"model_type": "llama"}, {"model.norm.weight": f32([1])})
    assert_completions(
        bash,
        (r"diff a\ \&\ b.safetensors:dw", "eight "),
        ("diff 'a & b.safetensors:dw", "eight' "),
        ("forward --weight='a & b.safetensors':dw", "eight "),
        (r"forward --model ~/my\ model --layer ", "model.norm.weight "),
        ("forward '--model=my model' --layer=m", "odel.norm.weight "),
        ("forward --model absent --layer ", ""),
    )


def test_nothing_that_is_typed_or_stored_is_run(bash):
    write_safetensors("t", {"x$(touch stored)": f32([1]), "x\n+y": f32([1]), "z": f32([1])})
    assert_completions(
        bash,
        ("forward t:", "z "),
        ("forward --model '$(touch typed)' --layer ", ""),
        ('forward --model "$(touch typed)" --layer ', ""),
    )
    assert sorted(os.listdir()) == [".bashrc", "t"]
