"""JAX and TensorFlow as consumers, and DALI as a producer. Each runs in a process of its own."""

import pytest

import batchbus

pytestmark = pytest.mark.timeout(300)

JAX = """
import json, jax, jax.numpy as jnp, batchbus

@jax.jit
@jax.value_and_grad
def loss(weights, images, labels):
    features = images.mean((2, 3)) / 255
    return jnp.mean((features @ weights[:3] + weights[3] - labels) ** 2)

weights, losses, shared, rows = jnp.zeros(4), [], [], 0
with batchbus.Consumer("s", 7, framework="numpy") as loader:
    for epoch in range(3):
        for batch in loader:
            images, labels = map(jax.dlpack.from_dlpack, batch)
            shared.append(images.unsafe_buffer_pointer() == batch[0].ctypes.data)
            value, gradient = loss(weights, images, labels)
            weights -= 0.1 * gradient
            losses.append(float(value))
            rows += len(labels)
print(json.dumps([rows, all(shared), losses]))
"""

TENSORFLOW = """
import json, tensorflow as tf, batchbus

weights, losses, shared, rows = tf.Variable(tf.zeros((4, 1))), [], [], 0
with batchbus.Consumer("s", 7, framework="numpy") as loader:
    for epoch in range(3):
        for batch in loader:
            images, labels = (tf.experimental.dlpack.from_dlpack(x.__dlpack__()) for x in batch)
            batch[0][0, 0, 0, 0] ^= 1
            shared.append(int(images[0, 0, 0, 0]) == int(batch[0][0, 0, 0, 0]))
            with tf.GradientTape() as tape:
                features = tf.reduce_mean(tf.cast(images, tf.float32), (2, 3)) / 255
                guesses = (tf.pad(features, ((0, 0), (0, 1)), constant_values=1) @ weights)[:, 0]
                value = tf.reduce_mean((guesses - tf.cast(labels, tf.float32)) ** 2)
            weights.assign_sub(0.1 * tape.gradient(value, weights))
            losses.append(float(value))
            rows += len(labels)
print(json.dumps([rows, all(shared), losses]))
"""


@pytest.mark.parametrize("program", [JAX, TENSORFLOW], ids=["jax", "tensorflow"])
@pytest.mark.parametrize("size", [152, 151], ids=["views", "odd rows"])
def test_it_trains_on_batches_that_dlpack_does_not_copy(stream, script, program, size):
    stream("--seed", 1, size=size)
    rows, shared, losses = script(program).result()
    assert (rows, shared) == (3 * 203, True)
    assert sum(losses[-20:]) / 20 < losses[0] / 2


@pytest.mark.parametrize("auto_reset", [True, False])
def test_a_dali_iterator_is_a_producer(script, swatches, auto_reset):
    program = f"""
    import sys, batchbus
    from nvidia.dali import fn, pipeline_def
    from nvidia.dali.plugin.pytorch import DALIGenericIterator, LastBatchPolicy

    @pipeline_def(batch_size=16, num_threads=2, device_id=None)
    def pipeline():
        files, labels = fn.readers.file(
            file_root=sys.argv[1], name="files", random_shuffle=True, pad_last_batch=True
        )
        return fn.resize(fn.decoders.image(files), size=(8, 8)), labels

    batches = DALIGenericIterator(
        pipeline(),
        ["image", "label"],
        reader_name="files",
        auto_reset={auto_reset},
        last_batch_policy=LastBatchPolicy.PARTIAL,
    )
    batchbus.Producer(batches, "s").serve(epochs=2)
    print(1)
    """
    producer = script(program, swatches.folder)
    expected = sorted(swatches.row(index, 8)[1] for index in range(swatches.count))
    with batchbus.Consumer("s", 10, fields=("0.image", "0.label"), timeout=100) as loader:
        for _ in range(2):
            batches = list(loader)
            assert [images.shape for images, _ in batches] == [(10, 8, 8, 3)] * 20 + [(3, 8, 8, 3)]
            assert sorted(int(label) for _, labels in batches for label in labels) == expected
    assert producer.result() == 1
