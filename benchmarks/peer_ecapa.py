"""Runs in the peers' Python: the seconds that SpeechBrain's ECAPA-TDNN takes for each path of a list, on one thread.

peer_ecapa.py LIST.txt GRAPH.onnx    prints the seconds in PyTorch, and then as an ONNX graph

It is the published architecture for VoxLingua107 with random weights, on which its time does not depend.
"""

import sys
import time
from pathlib import Path

import onnxruntime
import soundfile
import torch
from speechbrain.lobes.features import Fbank
from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN
from speechbrain.lobes.models.Xvector import Classifier

BANDS, EMBEDDING, LANGUAGES = 60, 256, 107

torch.set_num_threads(1)
torch.set_grad_enabled(False)
paths, graph = Path(sys.argv[1]).read_text().splitlines(), sys.argv[2]
filter_bank = Fbank(n_mels=BANDS)
network = torch.nn.Sequential(
    ECAPA_TDNN(BANDS, channels=[1024, 1024, 1024, 1024, 3072], lin_neurons=EMBEDDING),
    Classifier([None, None, EMBEDDING], out_neurons=LANGUAGES),
).eval()


def features(path):
    bands = filter_bank(torch.from_numpy(soundfile.read(path, dtype="float32")[0])[None])
    return bands - bands.mean(dim=1, keepdim=True)


def seconds(run):
    run(features(paths[0]))
    started = time.perf_counter()
    for path in paths:
        run(features(path))
    return time.perf_counter() - started


torch.onnx.export(network, features(paths[0]), graph, input_names=["x"], dynamic_axes={"x": {1: "t"}}, dynamo=False)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(graph, options)
print(seconds(network), seconds(lambda bands: session.run(None, {"x": bands.numpy()})))
