"""Runs in the peers' Python, which need not have Ulimi.

peer_whisper.py detect MODEL_FOLDER THREADS LIST.txt    faster-whisper's language for each path
peer_whisper.py logits SAMPLES.npy OUT.npz              transformers' inputs and outputs, for Whisper and w2v-BERT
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
    from transformers import (
        AutoFeatureExtractor,
        Wav2Vec2BertModel,
        WhisperFeatureExtractor,
        WhisperForConditionalGeneration,
    )

    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-base").eval()
    extractor = WhisperFeatureExtractor.from_pretrained("openai/whisper-base")
    mel = extractor(np.load(sys.argv[2]), sampling_rate=16000, return_tensors="pt").input_features
    with torch.no_grad():
        logits = model(mel, decoder_input_ids=torch.tensor([[model.config.decoder_start_token_id]])).logits[0, 0]
    network = Wav2Vec2BertModel.from_pretrained("facebook/w2v-bert-2.0", num_hidden_layers=11).eval()
    extractor, layers = AutoFeatureExtractor.from_pretrained("facebook/w2v-bert-2.0"), []
    inputs = extractor(np.load(sys.argv[2]), sampling_rate=16000, return_tensors="pt")
    features = inputs.input_features[:, inputs.attention_mask[0] > 0]
    network.encoder.layers[-1].final_layer_norm.register_forward_pre_hook(lambda _, given: layers.append(given[0][0]))
    with torch.no_grad():
        network(features)
    np.savez(
        sys.argv[3],
        mel=mel[0].T,
        logits=logits[list(model.generation_config.lang_to_id.values())],
        filter_bank=features[0],
        layer=torch.nn.functional.layer_norm(layers[0], (1024,)).mean(0),
    )
