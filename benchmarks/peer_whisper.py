"""Runs in the peers' Python, which need not have Ulimi.

peer_whisper.py detect MODEL_FOLDER THREADS LIST.txt    faster-whisper's language for each path
peer_whisper.py logits SAMPLES.npy OUT.npz              transformers' input and language logits, padded to 30 s
"""

import sys
import time
from pathlib import Path

import numpy as np

if sys.argv[1] == "detect":
    from faster_whisper import WhisperModel, decode_audio

    model = WhisperModel(sys.argv[2], device="cpu", compute_type="int8", cpu_threads=int(sys.argv[3]))
    started = time.perf_counter()
    for path in Path(sys.argv[4]).read_text().splitlines():
        print(model.detect_language(decode_audio(path))[0])
    print(time.perf_counter() - started)
else:
    import torch
    from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-base").eval()
    extractor = WhisperFeatureExtractor.from_pretrained("openai/whisper-base")
    mel = extractor(np.load(sys.argv[2]), sampling_rate=16000, return_tensors="pt").input_features
    with torch.no_grad():
        logits = model(mel, decoder_input_ids=torch.tensor([[model.config.decoder_start_token_id]])).logits[0, 0]
    np.savez(sys.argv[3], mel=mel[0].T, logits=logits[list(model.generation_config.lang_to_id.values())])
