"""Writes 14 real models into a folder, and checks the two examples on them: `python tests/real_models.py FOLDER`.

It needs the `torch` and `onnxruntime` extras, and the packages transformers, timm and torchvision. Trained weights come
from the Hugging Face hub. `loopscope bench --models FOLDER` then checks and times each model, and opens its map.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download

from loopscope_explorer import command

EXAMPLES = Path(__file__).parents[1] / "examples"
FILES = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}


class FirstResult(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, x):
        results = self.network(x)
        return next(iter(results.values() if isinstance(results, dict) else results))


def untrained(name, **options):
    """The batch norms are given the statistics of one batch, or else the values would fade to nothing."""
    network = torchvision.models.get_model(name, **options)
    torch.optim.swa_utils.update_bn([torch.randn(2, 3, 224, 224)], network)
    return network


def from_hub(name, kind=transformers.AutoModel, **options):
    return kind.from_pretrained(name, dtype=torch.float32, **options)


def modules():
    """Each name with a function that makes the module, and an example of its input."""
    picture, causal = torch.randn(1, 3, 224, 224), {"kind": transformers.AutoModelForCausalLM, "use_cache": False}
    for name in ("resnet18", "resnet50"):
        yield name, lambda name=name: timm.create_model(f"{name}.a1_in1k", pretrained=True), picture
    for name in ("mobilenet_v2", "efficientnet_b0", "convnext_tiny"):
        yield name, lambda name=name: untrained(name), picture
    yield "lraspp", lambda: FirstResult(untrained("lraspp_mobilenet_v3_large", weights_backbone=None)), picture
    yield "dinov2_small", lambda: FirstResult(from_hub("facebook/dinov2-small")), picture
    yield "whisper_tiny_encoder", lambda: FirstResult(from_hub("openai/whisper-tiny").encoder), torch.randn(1, 80, 3000)
    for name, hub, length in (
        ("distilgpt2", "distilbert/distilgpt2", 64),
        ("smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct", 32),
    ):
        yield name, lambda hub=hub: FirstResult(from_hub(hub, **causal)), torch.arange(length)[None]
    yield "lstm", lambda: FirstResult(torch.nn.LSTM(64, 128, 2, batch_first=True)), torch.randn(1, 50, 64)


def write_missing(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, make, example in modules():
        if not (path := folder / f"{name}.onnx").exists():
            torch.manual_seed(0)
            torch.onnx.export(make().eval(), (example,), path, verbose=False)
    for name, place in FILES.items():
        if not (path := folder / f"{name}.onnx").exists():
            shutil.copyfile(hf_hub_download(*place), path)


def check_embeddings(model):
    session = onnxruntime.InferenceSession(model)
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(shutil.copytree(EXAMPLES / "embeddings", Path(scratch, "embeddings")))
        assert command.main(["export", str(model), "--out", str(project / "minilm")]) == 0
        for words in (["-B", "build"], ["--build", "build"]):
            subprocess.run(["cmake", *words], cwd=project, check=True, stdout=subprocess.DEVNULL)
        for length in (3, 77, 512):
            tokens = np.random.default_rng(length).integers(0, 30_000, (1, length))
            printed = subprocess.check_output([project / "build/embed", *map(str, tokens[0])], text=True)
            given = {
                "input_ids": tokens,
                "attention_mask": np.ones_like(tokens),
                "token_type_ids": np.zeros_like(tokens),
            }
            error = np.abs(np.loadtxt(printed.splitlines()) - session.run(None, given)[0][0]).max()
            print(f"MiniLM, built by CMake, is within {error:.1g} of onnxruntime on {length} tokens.")
            assert error < 1e-4
        assert subprocess.run([project / "build/embed", *["1"] * 513], capture_output=True).returncode == 1


if __name__ == "__main__":
    write_missing(folder := Path(sys.argv[1]))
    check_embeddings(folder / "minilm.onnx")
    subprocess.run([sys.executable, EXAMPLES / "generate_text.py"], check=True)
