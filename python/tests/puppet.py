"""The Python client in the conformance suite. Puppet.java obeys the same commands.

Each line of input is a command, and gets one line of JSON. A batch is a list of rows, and a row is
[index, label, CRC-32 of the image]. The index of a padding row is -1. The argument holds more
options for the consumer, as JSON.

    open NAME BATCH_SIZE DROP_LAST JOIN TIMEOUT [GROUP RANK WORLD_SIZE]
    begin                    make a new iterator
    take N [keep] [erase] [nick]
                             read up to N batches; keep them, zero them, or write their two ends
    kept | drop              describe the kept batches as they are now, or let go of them
    len | close
    subset [N... | CLASS...] use that subset in each later open
    mixing LENGTH SHARE...   use those in each later open
    set_subset N... | set_weights W... | clear
    triggers SAMPLES WINDOW LIMIT TIMEOUT
                             for 0 samples it fires by time, and for -N by a function, at N or more
    trigger                  answer with the next one's number, samples, new samples and epochs done
    state | restore STATE    answer with the state, or load one, as JSON text
    fork                     (Python only) start a child that sleeps, and answer with its pid
    show                     (Java only) read a batch of any structure, and answer with its fields
    produce NAME             (Java only) serve one epoch of Specimen.java
"""

import itertools
import json
import os
import sys
import time
import zlib

import batchbus

OPTIONS = json.loads(sys.argv[1])
if "device" in OPTIONS:
    import fake_torch_cuda  # noqa: F401


def describe(batch):
    if "device" in OPTIONS:
        assert all(tensor.is_cuda for tensor in batch)
        batch = [tensor.cpu().numpy() for tensor in batch]
    rows = zip(*batch, strict=True)
    return [[-1 if pad else int(i), int(label), zlib.crc32(image)] for image, label, i, pad in rows]


class Puppet:
    def __init__(self):
        self.batches = []
        self.chosen = None
        self.mix = {}

    def mixing(self, length, *shares):
        self.mix = {"epoch_length": int(length), "shares": [*map(float, shares)]}

    def set_subset(self, *numbers):
        self.consumer.set_subset([*map(int, numbers)])

    def set_weights(self, *weights):
        self.consumer.set_weights([*map(float, weights)])

    def clear(self):
        self.consumer.set_weights(None)
        self.consumer.set_subset(None)

    def triggers(self, *numbers):
        samples, window, limit, timeout = map(int, numbers)
        fires = {"samples": samples} if samples else {"seconds": 0.3}
        fires = {"when": lambda new: len(new) >= -samples} if samples < 0 else fires
        self.loop = self.consumer.triggers(
            **fires, window=window, limit=limit, keep="uniform", epochs=2, timeout=timeout
        )

    def trigger(self):
        if (fired := next(self.loop, None)) is None:
            return None
        done = fired.epochs_done if fired.resumed else -1
        return [fired.number, fired.samples.tolist(), fired.new_samples.tolist(), done]

    def subset(self, *chosen):
        self.chosen = [int(word) if word.isdigit() else word for word in chosen] or None

    def state(self):
        return json.dumps(self.consumer.state_dict())

    def restore(self, *words):
        self.consumer.load_state_dict(json.loads(" ".join(words)))

    def open(self, name, batch_size, drop_last, join, timeout, group=None, *place):
        rank, world_size = map(int, place) if place else (None, None)
        self.consumer = batchbus.Consumer(
            name,
            None if batch_size == "None" else int(batch_size),
            drop_last=drop_last == "True",
            fields=("image", "label", "index", "padding"),
            subset=self.chosen,
            group=group,
            rank=rank,
            world_size=world_size,
            join=join,
            timeout=int(timeout),
            **self.mix,
            **(OPTIONS or {"framework": "numpy"}),
        )

    def begin(self):
        self.epoch = iter(self.consumer)

    def take(self, count, *manners):
        described = []
        for batch in itertools.islice(self.epoch, int(count)):
            described.append(describe(batch))
            if "erase" in manners:
                batch[0][...] = 0
            if "nick" in manners:
                flat = batch[0].reshape(-1)
                flat[0] = flat[-1] = 0xFF
                del flat
            if "keep" in manners:
                self.batches.append(batch)
        return described

    def kept(self):
        return [describe(batch) for batch in self.batches]

    def drop(self):
        self.batches.clear()

    def len(self):
        return len(self.consumer)

    def close(self):
        self.consumer.close()

    def fork(self):
        if child := os.fork():
            return child
        time.sleep(100)
        return os._exit(0)


if __name__ == "__main__":
    puppet = Puppet()
    for line in sys.stdin:
        command, *words = line.split()
        try:
            answer = getattr(puppet, command)(*words)
        except batchbus.Error as error:
            answer = {"error": type(error).__name__, "message": str(error)}
        print(json.dumps(answer), flush=True)
