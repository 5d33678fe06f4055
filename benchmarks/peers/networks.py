"""Two published networks, with their authors' weights, on one thread of ONNX Runtime.

Both take and return grey levels 0..255. The weights are `networks/*.npz` of the reference data.
"""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime


class Network:
    """A graph in ONNX's text syntax from `x` to `y`. Convolution n has the weights wn and bn."""

    def __init__(self, path: Path) -> None:
        self.weights, self.lines = dict(np.load(path)), []

    def convolution(self, source: str, activation: str) -> str:
        n = sum("Conv" in line for line in self.lines)
        inputs = ", ".join([source, *(each for each in (f"w{n}", f"b{n}") if each in self.weights)])
        self.lines += [
            f"c{n} = Conv <pads = [1, 1, 1, 1]> ({inputs})",
            f"a{n} = {activation} (c{n})",
        ]
        return f"a{n}"

    def finish(self, last: str) -> None:
        body = "\n".join([*self.lines, f"y = Identity ({last})"])
        model = onnx.parser.parse_model(
            '<ir_version: 8, opset_import: ["" : 17]>'
            f"peer (float[1, C, H, W] x) => (float[1, 1, R, S] y) {{ {body} }}"
        )
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(w, n) for n, w in self.weights.items()
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(self, channels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return self.session.run(None, {"x": channels[None]})[0][0, 0, *map(slice, shape)]


def padded(image: np.ndarray, multiple: int) -> np.ndarray:
    return np.pad(image.astype(np.float32) / 255, [(0, -n % multiple) for n in image.shape], "edge")


class FFDNet(Network):
    """Zhang, Zuo and Zhang (2018), for white noise of a known σ."""

    def __init__(self, data: Path) -> None:
        super().__init__(data / "networks" / "ffdnet.npz")
        maps = "x"
        for activation in ["Relu"] * 14 + ["DepthToSpace <blocksize = 2>"]:
            maps = self.convolution(maps, activation)
        self.finish(maps)

    def __call__(self, image: np.ndarray, sigma: float) -> np.ndarray:
        even = padded(image, 2)
        phases = [even[i::2, j::2] for i, j in np.ndindex(2, 2)]
        return 255 * self.run(
            np.stack([*phases, np.full_like(phases[0], sigma / 255)]), image.shape
        )


class Noise2Noise(Network):
    """The U-Net of Mannam and others (2022), which was trained on the microscopes of FMD."""

    def __init__(self, data: Path) -> None:
        super().__init__(data / "networks" / "noise2noise.npz")
        self.weights["scales"], leaky = np.float32([1, 1, 2, 2]), "LeakyRelu <alpha = 0.1>"
        skips, maps = ["x"], self.convolution("x", leaky)
        for n in range(5):
            source, maps = self.convolution(maps, leaky), f"p{n}"
            self.lines.append(
                f"{maps} = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> ({source})"
            )
            skips.append(maps)
        maps = self.convolution(maps, leaky)
        for n, skip in enumerate(skips[-2::-1]):
            self.lines += [
                f"u{n} = Resize ({maps}, , scales)",
                f"j{n} = Concat <axis = 1> (u{n}, {skip})",
            ]
            maps = self.convolution(self.convolution(f"j{n}", leaky), leaky)
        self.finish(self.convolution(maps, "Tanh"))

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return 255 * (self.run(padded(image, 32)[None] - 0.5, image.shape) + 0.5)
