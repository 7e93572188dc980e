"""Each faulty plugin is caught, and the report makes its fault recognizable."""

import os
import pty
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import COMMAND, ENVIRONMENT, faulty, run, run_json

# What the report must say, as patterns. An indented line after "examples fail" is a title.
EXPECTED = {
    "dropped_tail": ["smallest  forward, rows 1, width 9,", "in all    width not a multiple of 8"],
    "eps_outside_root": [r"is 0\.999000.*expected 0\.7071067", "\n  eps is added under the root"],
    "truncated_bf16": ["in all    x bf16, .*too near zero", "fail:\n  bf16 rounds to nearest\n\n"],
    "narrow_accumulation": ["in all    x of 16 bits", "fail:\n  statistics need more than 16 bits"],
    "nan_output": ["FAILED: NaN output", r"y\[0, 4\] is nan; expected -?\d"],
    "unwritten_output": ["FAILED: unwritten output", r"y\[1, 0\] was never written"],
    "write_past_row": ["FAILED: write outside a row", r"at y\[0, 1\], but the width is 1"],
    "read_past_row": [r"crashed \(Segmentation fault\)\n  where .*at the end of its memory"],
    "changed_dy": ["FAILED: changed input", r"the input dy\[0, 0\] was"],
    "weight_twice": ["in all    backward, with a weight, dx fails", "fail:\n  the weight applies"],
    "no_accumulation": ["in all    backward, accumulate,", "fail:\n  accumulating adds to dweight"],
    "ignored_strides": [r"result    y\[1, 0\]", "in all    several rows"],
    "early_dx": ["in all .*dx over dy.*dweight fails", "fail:\n  dx may be written over dy\n\n"],
    "dirty_scratch": ["FAILED: NaN output", "in all .*dweight fails"],
    "scratch_overrun": [r"wrote 0 at scratch\["],
    "unrepeatable": ["FAILED: not repeatable", "the same call again gives"],
    "changed_mode": ["FAILED: changed floating-point mode"],
    "false_accuracy": ["held to the tight bounds", r"result .* \d+(\.\d+)? ulp off"],
    "false_full_range": ["over the full range", "\n  squares may overflow f32"],
    "false_same_bits": ["FAILED: promises the same bits, but has others", "but cpu gives"],
    "no_support": ["FAILED: no case ran", ": 0 passed, 0 failed"],
    "refuses_all": ["FAILED: no case ran"],
    "refuses_backward": ["or none in backward"],
    "crash": [r"crashed \(Segmentation fault\)\n  where     forward, rows 1, width 17,"],
    "crash_on_open": [r"crashed \(Aborted\)\n  where     while opening the device"],
    "early_exit": [r"crashed \(exit status 0\)"],
    "long_dweight_zero": ["smallest  backward, rows 73729,", r"dweight\[0\] is -?0,"],
    "long_dweight_scaled": ["in all .*dweight fails"],
    "wide_dx_scaled": ["smallest  backward, rows 1, width 262144,", "in all .*dx fails"],
    "gate_always_after": ["in all .*gate_order before", "\n  a gate before the norm counts"],
    "gate_always_silu": ["in all .*gate_activation sigmoid", "\n  a gate may be a sigmoid"],
    "no_gate_rounding": ["in all .*gate_order after"],
    "rough_exponential": ["\n  a gate after the weight"],
    "ignored_groups": ["\n  each group has its own statistic"],
    "first_groups_weight": ["in all .*with a weight", "\n  each group has its own statistic"],
}


def replay(command):
    return subprocess.run(
        ["bash", "-c", command], capture_output=True, encoding="utf-8", env=ENVIRONMENT, check=False
    )


class Reports(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        # A forward of width 17 in f32, which every plugin here runs.
        cls.plain_case = run_json("conform", faulty("crash"), status=1)["accident"]["case_number"]

    def test_each_fault_is_recognizable(self):
        for name, patterns in EXPECTED.items():
            with self.subTest(name):
                report = run("conform", faulty(name), status=1).stdout
                self.assertIn("does not conform", report)
                for pattern in patterns:
                    self.assertRegex(report, pattern)

    def test_the_same_source_without_a_fault_conforms(self):
        report = run_json("conform", faulty("none"), status=0)
        self.assertTrue(report["conforms"] and report["passed"] > 1000 and report["unsupported"])
        self.assertEqual(report["passed"] + report["unsupported"], report["total"])
        self.assertEqual((report["findings"], report["accident"]), ([], None))
        self.assertRegex(report["fingerprint"], "^[0-9a-f]{16}$")

    def test_sums_in_order_conform_on_the_largest_cases(self):
        report = run_json("conform", faulty("right_at_any_size"), status=0)
        self.assertEqual(report["refused"], 0)

    def test_its_gate_and_groups_are_right_but_only_forward(self):
        report = run_json("conform", faulty("right_gate"), status=1)
        self.assertTrue(report["failed"] == 0 and report["refused"] > 0)
        details = [each["detail"] for each in report["findings"]]
        self.assertEqual(len(details), 1)
        self.assertIn("it declares gate, but refused every backward that has it; ", details[0])

    def test_a_hang_is_reported_with_its_case(self):
        report = run_json("conform", faulty("hang"), "--timeout", 2, status=1)
        self.assertEqual(report["accident"]["what"], "hung (no answer in 2 s)")
        self.assertIn("width 17", report["accident"]["case"])
        self.assertIsNone(report["fingerprint"])

    def test_the_replay_command_shows_the_same_failure(self):
        search = {"RMSNORM_PLUGIN_PATH": os.environ["FAULTY"], "RMSNORM_BACKEND": "dropped_tail"}
        finding = run_json("conform", status=1, env=search)["findings"][0]
        again = replay(finding["replay"])
        self.assertEqual(again.returncode, 1)
        self.assertIn(finding["detail"], again.stdout)
        self.assertIn("0 passed, 1 failed", again.stdout)

    def test_the_fingerprint_follows_the_bits(self):
        def fingerprint(backend, status):
            return run_json("conform", backend, "--case", self.plain_case, status=status)[
                "fingerprint"
            ]

        self.assertEqual(fingerprint(faulty("none"), 0), fingerprint(faulty("weight_twice"), 0))
        self.assertNotEqual(fingerprint(faulty("none"), 0), fingerprint(faulty("dropped_tail"), 1))

    def test_plugin_text_and_paths_stay_text(self):
        for odd in ('it\'s $(touch $PLACE) "a" folder', "a\nline \033[2J `touch $PLACE` '\udcff"):
            with self.subTest(odd), tempfile.TemporaryDirectory() as top:
                plugin = Path(top, odd, "rmsnorm-hostile_text.so")
                plugin.parent.mkdir()
                shutil.copy(faulty("hostile_text"), plugin)
                text = run("conform", plugin, "--case", self.plain_case, status=1).stdout
                self.assertTrue(all(line.isprintable() for line in text.split("\n")))
                self.assertIn(r'a "quote", \x1b[31m a colour, \x0a a line', text)
                self.assertNotIn("chatter", text)

                finding = run_json("conform", plugin, "--case", self.plain_case, status=1)[
                    "findings"
                ][0]
                self.assertIn('a "quote"', finding["detail"])
                self.assertIn(finding["replay"], text)
                marker = Path(top, "marker")
                self.assertEqual(replay(f"PLACE={marker}; {finding['replay']}").stdout, text)
                self.assertFalse(marker.exists())

    def test_progress_shows_on_a_terminal(self):
        self.assertEqual(run("conform", "cpu", "--case", self.plain_case, status=0).stderr, "")
        ours, theirs = pty.openpty()
        arguments = [COMMAND, "conform", faulty("hang"), "--timeout", "1"]
        subprocess.run(arguments, stdout=subprocess.DEVNULL, stderr=theirs, check=False)
        os.close(theirs)
        self.assertRegex(os.read(ours, 4096).decode(), r"case \d+ of \d+")
        os.close(ours)

    def test_progress_shows_in_a_log_too(self):
        log = run("conform", faulty("hang"), "--timeout", 6, status=1).stderr
        self.assertRegex(log, r"^case \d+ of \d+, 0 failed\n$")

    def test_a_quick_run_is_a_sample_without_fingerprints(self):
        report = run_json("conform", "--quick", "cpu", status=0)
        self.assertTrue(300 < report["passed"] == report["total"] < 1000)
        self.assertEqual((report["fingerprint"], report["fingerprints"]), (None, {}))

    def test_bad_requests(self):
        self.assertIn("the backends are", run("conform", "nonesuch", status=2).stderr)
        self.assertIn("no case 999999", run("conform", "cpu", "--case", 999999, status=2).stderr)
        self.assertIn("one backend", run("conform", "cpu", "cpu", status=2).stderr)


if __name__ == "__main__":
    unittest.main()
