"""Generate text greedily, with each layer's past and present in one buffer. It needs nothing of mo's.

pip install numpy onnxruntime tokenizers
mo decoder.onnx -o fast.onnx --backend onnxruntime --dims "batch_size=1,sequence_length=1..,past_sequence_length=?"
python examples/generate.py fast.onnx tokenizer.json "Once upon a time"

mo's summary must say that every cache can keep its past and present in one buffer. The names are optimum's.
"""

import sys

import numpy as np
import onnxruntime as ort


def generate(session, prompts, count):
    """`count` more tokens for each prompt, which is a list of token ids. The shorter ones are padded on the left."""
    length = max(map(len, prompts))
    ids = np.array([[0] * (length - len(prompt)) + prompt for prompt in prompts], np.int64)
    mask = np.array([[0] * (length - len(prompt)) + [1] * len(prompt) for prompt in prompts], np.int64)
    shapes = {each.name: each.shape for each in session.get_inputs()}
    binding = session.io_binding()
    binding.bind_output("logits")
    buffers = {  # the binding does not keep them alive
        name: np.zeros((len(prompts), shape[1], length + count, shape[3]), np.float32)
        for name, shape in shapes.items()
        if name.startswith("past_key_values")
    }
    for name, buffer in buffers.items():
        cache = ort.OrtValue.ortvalue_from_numpy(buffer)
        binding.bind_ortvalue_input(name, cache)
        binding.bind_ortvalue_output(name.replace("past_key_values", "present"), cache)
    generated = []
    for _ in range(count):
        positions = np.maximum(mask.cumsum(1) - 1, 0)[:, -ids.shape[1] :].copy()
        # The length of the mask tells the model how much of the buffer is filled.
        for name, value in {"input_ids": ids, "attention_mask": mask, "position_ids": positions}.items():
            if name in shapes:
                binding.bind_cpu_input(name, value)
        binding.bind_output("logits")  # again, as its shape changes after the prompt
        session.run_with_iobinding(binding)
        logits = binding.get_outputs()[0].numpy()
        ids = logits.reshape(len(prompts), -1, logits.shape[-1])[:, -1:].argmax(-1)
        mask = np.pad(mask, ((0, 0), (0, 1)), constant_values=1)
        generated.append(ids)
    return np.concatenate(generated, axis=1).tolist()


if __name__ == "__main__":
    from tokenizers import Tokenizer

    model, tokenizer_file, *texts = sys.argv[1:]
    tokenizer = Tokenizer.from_file(tokenizer_file)
    prompts = [tokenizer.encode(text).ids for text in texts]
    for prompt, more in zip(prompts, generate(ort.InferenceSession(model), prompts, 32), strict=True):
        print(tokenizer.decode(prompt + more))
