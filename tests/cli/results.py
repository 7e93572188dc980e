"""Each option reaches the kernel with the meaning that the docs give it."""

import json
import os
import unittest

from harness import Case, put, put_model

UNIT = [0.63245541, 1.26491081]  # [1, 2] normalized


class Forward(Case):
    def test_eps(self):
        put("x", {"x": ("F32", [1e-3])})
        self.assert_near(self.outputs("forward x")["y"], "F32", [0.70710679])
        self.assert_near(self.outputs("forward x --eps 1e-5")["y"], "F32", [0.30151135])

    def test_axis_defaults_to_the_weights_else_the_last(self):
        put(
            "f",
            {
                "x": ("F32", [1, 1, 7, 7], [2, 2]),
                "w": ("F32", [1] * 4, [2, 2]),
                "flat": ("F32", [1] * 4),
            },
        )
        for options in ["", "--axis 1", "--axis -1"]:
            self.assert_near(self.outputs(f"forward f:x {options}")["y"], "F32", [1] * 4)
        for options in ["--weight f:w", "--axis 0", "--axis=-2 --weight f:flat"]:
            y = self.outputs(f"forward f:x {options}")["y"]
            self.assert_near(y, "F32", [0.2, 0.2, 1.4, 1.4])
        self.refuses("forward f:x --axis 2 -o y.npy", "x of shape [2, 2] has no axis 2")
        self.refuses("forward f:x --weight f:flat -o y.npy", "[4]")

    def test_gates_and_groups(self):
        put("f", {"x": ("F32", [1, 2]), "z": ("F32", [1, -2]), "dy": ("F32", [1, 1])})
        for options, y in {
            "--groups 2": [0.9999995, 0.99999988],
            "--gate f:z": [0.46236195, -0.30156214],
            "--gate f:z --gate-activation sigmoid": [0.46236195, 0.15078107],
            "--gate f:z --gate-order before": [1.18453324, -0.77257734],
        }.items():
            self.assert_near(self.outputs(f"forward f:x {options}")["y"], "F32", y)
        gradients = self.outputs("backward f:x --grad f:dy --gate f:z")
        self.assert_near(gradients["dgate"], "F32", [0.58671023, -0.11483398])
        self.refuses("forward f:x --groups 3 -o y.npy", "width of 2 cannot be cut into 3")
        self.refuses("forward f:x --gate f:z --gate-order late -o y.npy", "after or before")
        self.refuses("forward f:x --gate-order before -o y.npy", "--gate-order needs --gate")

    def test_f64_input_takes_any_weight(self):
        for dtype in ["F32", "BF16", "F16"]:
            put("f", {"x": ("F64", [1, 2]), "w": (dtype, [2, 2])})
            self.assert_near(
                self.outputs("forward f:x --weight f:w")["y"], "F64", [2 * v for v in UNIT]
            )

    def test_rounding_and_dtypes(self):
        put("f", {"x": ("F32", [1, 2]), "w": ("F32", [1.015625] * 2)})
        for options, y in {
            "--input-dtype bf16": 0.640625,
            "--input-dtype bfloat16 --rounding once": 0.640625,
            "--input-dtype bf16 --rounding before-weight": 0.64453125,
            "--output-dtype bf16 --rounding before-weight": 0.640625,
            "--output-dtype bf16 --early-rounding bf16": 0.64453125,
        }.items():
            dtype, values = self.outputs(f"forward f:x --weight f:w {options}")["y"]
            self.assertEqual((dtype, values[0]), ("BF16", y), options)

    def test_weight_offset_and_dtype(self):
        put("f", {"x": ("F32", [1, 2]), "w": ("F32", [1.001] * 2)})
        y = self.outputs("forward f:x --weight f:w --weight-dtype bf16 --weight-offset 1")["y"]
        self.assert_near(y, "F32", [2 * v for v in UNIT])

    def test_the_stored_sum_is_normalized(self):
        addend = [2**-8] * 3 + [0]
        put("f", {"x": ("BF16", [1] * 4), "r": ("BF16", addend), "wide": ("F32", addend)})
        narrow = self.outputs("forward f:x --residual f:r")
        self.assertEqual(narrow, {"y": ("BF16", [1] * 4), "residual": ("BF16", [1] * 4)})
        for options in ["f:r --sum-dtype f32", "f:wide"]:
            wide = self.outputs(f"forward f:x --residual {options}")
            self.assertEqual(wide["y"], ("BF16", [1, 1, 1, 0.99609375]))
            self.assertEqual(wide["residual"], ("F32", [1 + v for v in addend]))

    def test_npy_output_is_an_input_again(self):
        put("x", {"x": ("F32", [1, 2])})
        self.command("forward x -o y.npy")
        self.assert_near(self.outputs("forward y.npy --eps 0")["y"], "F32", [0.4**0.5, 1.6**0.5])

    def test_an_empty_batch(self):
        put("f", {"x": ("F32", [], [0, 2]), "w": ("F32", [1, 1])})
        self.assertEqual(self.outputs("forward f:x --weight f:w"), {"y": ("F32", [])})
        gradients = self.outputs("backward f:x --weight f:w --grad f:x")
        self.assertEqual(gradients, {"dx": ("F32", []), "dweight": ("F32", [0, 0])})


class Backward(Case):
    DX = (0.25298257, -0.12649027)

    def setUp(self):
        super().setUp()
        values = {"x": [1, 2], "w": [2, 3], "ones": [1, 1], "rest": [0, 1]}
        put("f", {name: ("F32", pair) for name, pair in values.items()})

    def test_gradients(self):
        for options in ["--weight f:w", "--weight f:x --weight-offset 1"]:
            gradients = self.outputs(f"backward f:x --grad f:ones {options}")
            self.assert_near(gradients["dx"], "F32", self.DX)
            self.assert_near(gradients["dweight"], "F32", UNIT)

    def test_without_affine_there_is_only_dx(self):
        gradients = self.outputs("backward f:x --grad f:w")
        self.assertEqual(list(gradients), ["dx"])
        self.assert_near(gradients["dx"], "F32", self.DX)

    def test_residual(self):
        gradients = self.outputs(
            "backward f:ones --residual f:rest --weight f:w --grad f:ones --grad-residual f:x"
        )
        self.assert_near(gradients["dx"], "F32", [self.DX[0] + 1, self.DX[1] + 2])
        self.assert_near(gradients["dweight"], "F32", UNIT)

    def test_dweight_is_f32_or_wider(self):
        for dtype, expected in {"bf16": ("BF16", "F32"), "f64": ("F64", "F64")}.items():
            gradients = self.outputs(
                f"backward f:x --weight f:w --grad f:ones --input-dtype {dtype}"
            )
            self.assertEqual((gradients["dx"][0], gradients["dweight"][0]), expected)


class Models(Case):
    FORWARD = "forward x --model m --layer model.norm"

    def setUp(self):
        super().setUp()
        put("x", {"x": ("F32", [1, 2])})

    def use(self, config, dtype="F32", weight=1):
        put_model(config, {"model.norm.weight": (dtype, [weight] * 2)})

    def test_options_override_the_folder(self):
        self.use({"model_type": "gemma", "rms_norm_eps": 1.5})
        for options, y in {
            "": [1, 2],
            "--weight-offset 0": [0.5, 1],
            "--eps 13.5": [0.5, 1],
            "--weight x": [1, 3],
        }.items():
            self.assert_near(self.outputs(f"{self.FORWARD} {options}")["y"], "F32", y)
        self.use({"model_type": "llama"}, "BF16", 1.015625)
        for options, y in {"": 0.64453125, "--rounding once": 0.640625}.items():
            self.assertEqual(
                self.outputs(f"{self.FORWARD} --input-dtype bf16 {options}")["y"][1][0], y
            )

    def test_an_unknown_family_names_the_options_that_are_missing(self):
        self.use({"model_type": "new"}, "BF16")
        known = f"{self.FORWARD} --eps 1.5 --weight-offset 0 --rounding once"
        self.refuses(
            f"{self.FORWARD} -o y.npy",
            "'new' is not a known family; give --eps E --weight-offset F --rounding once|before-weight",
        )
        self.refuses(f"{known} -o y.npy", "give --output-dtype T")
        self.assert_near(self.outputs(f"{known} --output-dtype f32")["y"], "F32", [0.5, 1])
        self.assertIn("convention unknown", self.command("layers m").stdout)

    def test_layers(self):
        self.use({"model_type": "llama", "rms_norm_eps": 1e-5}, "BF16")
        row = self.command("layers m").stdout.splitlines()[2]
        self.assertEqual(
            " ".join(row.split()), "model.norm.weight [2] bf16 1e-05 0 before-weight x wider 1 -"
        )
        (layer,) = json.loads(self.command("layers m --json").stdout)["layers"]
        self.assertEqual((layer["shape"], layer["convention"]["eps"]), ([2], 1e-5))
        self.refuses("forward x --model m --layer norm -o y.npy", "nearest: 'model.norm.weight'")


class Conversion(Case):
    """A device sees only converted tensors, so it may lack the dtypes that are stored."""

    @unittest.skipUnless(os.environ.get("OPENBLAS_PLUGIN"), "openblas is not built")
    def test_a_device_without_bf16(self):
        backend = os.environ["OPENBLAS_PLUGIN"]
        put_model({"model_type": "llama"}, {"model.norm.weight": ("BF16", [2, 4])})
        put("x", {"x": ("BF16", [1, 2])})
        for weight in ["--model m --layer model.norm", "--weight m/model.safetensors"]:
            words = f"x {weight} --eps 0 --input-dtype f32"
            self.refuses(f"forward {words} --backend {backend} -o y.npy", "--weight-dtype convert")
            words += " --weight-dtype f32"
            y = self.outputs(f"forward {words} --backend {backend}")["y"]
            self.assert_near(y, "F32", [2 * UNIT[0], 4 * UNIT[1]])
            gradients = self.outputs(f"backward {words} --grad x --backend {backend}")
            self.assert_near(gradients["dweight"], "F32", [UNIT[0], 2 * UNIT[1]])
            self.command(f"check cpu {backend} {words} --grad x")


if __name__ == "__main__":
    unittest.main()
