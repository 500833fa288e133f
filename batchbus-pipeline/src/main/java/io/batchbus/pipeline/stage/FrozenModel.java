package io.batchbus.pipeline.stage;

import io.batchbus.ElementType;
import io.batchbus.pipeline.recipe.step.NearestName;
import io.batchbus.pipeline.recipe.step.StepOptions;
import io.batchbus.pipeline.storage.Scratch;
import io.batchbus.source.Field;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.Set;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** An ONNX model, checked against its input field. It runs once on each block for all outputs. */
public final class FrozenModel implements Stage {
  private final StepOptions step;
  private final Models.Model model;
  private final String inputName;
  private final Field input;
  private final int views;
  private final List<Long> itemShape;

  /** The items in a run, if the model insists on a number. */
  private final long fixedBatch;

  private final List<String> outputNames = new ArrayList<>();
  private final List<Field> fields = new ArrayList<>();
  private final LongAdder runs = new LongAdder();
  private final LongAdder items = new LongAdder();

  /** Takes calls with the same file and source. Each view is an item of the model's batch. */
  public FrozenModel(List<ModelCall> calls, Field input, OptionalInt viewCount) {
    this.input = input;
    step = calls.getFirst().step();
    views = viewCount.orElse(1);
    itemShape =
        new ArrayList<>(
            input.shape().stream().skip(viewCount.isPresent() ? 1 : 0).map(Long::valueOf).toList());
    model = open(calls.getFirst());
    try {
      if (model.inputs().size() != 1) {
        throw step.mistake(
            "needs a model with one input, and this has %s. Export it with the others built in"
                .formatted(model.inputs().keySet()));
      }
      inputName = model.inputs().keySet().iterator().next();
      fixedBatch = requireFit(Objects.requireNonNull(model.inputs().get(inputName)));
      calls.forEach(call -> outputNames.add(outputOf(call)));
      List<Models.Tensor> results = trialRun();
      for (ModelCall call : calls) {
        Models.Tensor result = results.get(fields.size());
        List<Integer> shape =
            new ArrayList<>(result.shape().stream().skip(1).map(Math::toIntExact).toList());
        viewCount.ifPresent(shape::addFirst);
        fields.add(new Field(call.field(), result.type(), shape));
      }
    } catch (RuntimeException e) {
      model.close();
      throw e;
    }
  }

  private static Models.Model open(ModelCall call) {
    try {
      return Models.load().open(call.file());
    } catch (IllegalArgumentException e) {
      throw call.step()
          .mistake("cannot load %s as a model: %s".formatted(call.file(), e.getMessage()));
    }
  }

  private long requireFit(Models.TensorSpec port) {
    if (port.shape().size() == itemShape.size() && itemShape.getFirst() == 1) {
      itemShape.removeFirst(); // Most audio models have no axis for the one channel.
    }
    List<Long> given = batchOf(Models.ANY);
    List<Long> taken = port.shape();
    boolean fits =
        taken.size() == given.size()
            && IntStream.range(1, taken.size())
                .allMatch(axis -> taken.get(axis) < 0 || taken.get(axis).equals(given.get(axis)));
    if (!fits || !port.type().equals(Optional.of(input.type()))) {
      throw step.mistake(
          "gets %s %s from the recipe, and the model's input \"%s\" takes %s %s. Change the steps before it, the dtype or channels_last, or export it with a transpose"
              .formatted(
                  input.type(),
                  shown(given),
                  inputName,
                  port.type().map(ElementType::toString).orElse("no numbers"),
                  shown(taken)));
    }
    return taken.getFirst();
  }

  private static String shown(List<Long> shape) {
    return IntStream.range(0, shape.size())
        .mapToObj(
            axis -> shape.get(axis) >= 0 ? shape.get(axis).toString() : axis == 0 ? "batch" : "any")
        .toList()
        .toString();
  }

  private List<Long> batchOf(long count) {
    return Stream.concat(Stream.of(count), itemShape.stream()).toList();
  }

  private String outputOf(ModelCall call) {
    Set<String> names = model.outputs().keySet();
    if (call.output().isEmpty() && names.size() != 1) {
      throw call.step().mistake("needs output, one of: " + String.join(", ", names));
    }
    String name = call.output().orElseGet(() -> names.iterator().next());
    Models.TensorSpec port = model.outputs().get(name);
    if (port == null) {
      throw call.step()
          .mistake("finds no output \"%s\". %s".formatted(name, NearestName.hint(name, names)));
    }
    if (port.type().isEmpty()) {
      throw call.step().mistake("needs a tensor of numbers, and \"%s\" is none".formatted(name));
    }
    return name;
  }

  /** Only a run tells the lengths that a model leaves open, and whether it takes the others. */
  private List<Models.Tensor> trialRun() {
    long count = fixedBatch > 0 ? fixedBatch : 2;
    try (Scratch zeros = new Scratch()) {
      return run(count, zeros.take(count * itemBytes()));
    }
  }

  private long itemBytes() {
    return input.rowBytes() / views;
  }

  private List<Models.Tensor> run(long count, MemorySegment memory) {
    Models.Tensor batch =
        new Models.Tensor(input.type(), batchOf(count), memory.asSlice(0, count * itemBytes()));
    List<Models.Tensor> results;
    try {
      results = model.run(inputName, batch, outputNames);
    } catch (IllegalArgumentException e) {
      throw step.mistake(
          "failed on %s. The model's input is %s, and it says: %s"
              .formatted(
                  batch.shape(),
                  shown(Objects.requireNonNull(model.inputs().get(inputName)).shape()),
                  e.getMessage()));
    }
    for (int i = 0; i < results.size(); i++) {
      Models.Tensor result = results.get(i);
      boolean isAsBefore =
          i >= fields.size()
              || result.data().byteSize() * views == count * fields.get(i).rowBytes();
      if (result.shape().isEmpty()
          || result.shape().getFirst() != count
          || result.data().byteSize() == 0
          || !isAsBefore) {
        throw step.mistake(
            "got %s as \"%s\" for %s. It needs a row for each sample, all of one shape"
                .formatted(result.shape(), outputNames.get(i), batch.shape()));
      }
    }
    return results;
  }

  @Override
  public List<Field> fields() {
    return fields;
  }

  @Override
  public void fill(List<Function<String, MemorySegment>> rows, StageContext context) {
    int total = rows.size() * views;
    int batch = fixedBatch > 0 ? (int) fixedBatch : total;
    for (int first = 0; first < total; first += batch) {
      int count = Math.min(batch, total - first);
      MemorySegment memory = context.scratch().take(batch * itemBytes());
      for (int i = 0; i < count; i++) {
        memory.asSlice(i * itemBytes()).copyFrom(item(rows, first + i, input));
      }
      memory.asSlice(count * itemBytes(), (batch - count) * itemBytes()).fill((byte) 0);
      List<Models.Tensor> results = run(batch, memory);
      for (int output = 0; output < results.size(); output++) {
        for (int i = 0; i < count; i++) {
          MemorySegment target = item(rows, first + i, fields.get(output));
          target.copyFrom(
              results.get(output).data().asSlice(i * target.byteSize(), target.byteSize()));
        }
      }
      runs.increment();
    }
    items.add(rows.size());
  }

  private MemorySegment item(List<Function<String, MemorySegment>> rows, int number, Field field) {
    long bytes = field.rowBytes() / views;
    return rows.get(number / views).apply(field.name()).asSlice(number % views * bytes, bytes);
  }

  @Override
  public Map<String, Long> counters() {
    return Map.of("model_runs", runs.sum(), "model_samples", items.sum());
  }

  @Override
  public void close() {
    model.close();
  }
}
