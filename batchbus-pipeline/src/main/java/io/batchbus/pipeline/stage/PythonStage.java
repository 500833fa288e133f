package io.batchbus.pipeline.stage;

import static io.batchbus.pipeline.stage.PythonRequest.ALIGNMENT;
import static io.batchbus.pipeline.stage.PythonRequest.aligned;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.ElementType;
import io.batchbus.source.Field;
import io.batchbus.source.SampleRandom;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.stream.Stream;

/**
 * Runs a field's Python steps on a block, in the thread's worker. An item's output starts with the
 * bytes of a pixel if levels for the {@link LevelTable} follow, and with 0 if its results do.
 */
public final class PythonStage implements Stage {
  /** Goes with each row, for whichever thread finishes its block: its sample and its seed. */
  public static final Field ORIGIN = new Field("the origin", ElementType.INT64, List.of(2));

  /** A block of large pictures takes several requests. */
  private static final long MAX_REQUEST_BYTES = 32 << 20;

  private static final int MAX_REQUEST_ITEMS = 256;

  private final PythonCall call;
  private final PythonRequest.Target target;
  private final PythonInput input;
  private final CommonSteps common;
  private final int views;
  private final List<Field> fields;
  private final LongAdder samples = new LongAdder();

  /** The key, type and shape of each result, as the probe has told them. */
  private final String layout;

  private final long itemBytes;

  /** Runs the steps on the row, to learn which fields they make. */
  public PythonStage(
      PythonCall call,
      PythonHost host,
      PythonInput input,
      SharedResults shared,
      IntFunction<String> describe,
      Function<String, MemorySegment> row,
      StageContext context) {
    this.call = call;
    this.input = input;
    target = new PythonRequest.Target(call, host, input.typeName(), describe);
    views = input.views().orElse(1);
    List<PythonItem> first = List.of(new PythonItem(row, 0, input.valueIn(row, 0)));
    layout = new PythonRequest(target, first, 0, context).finish(0, "").text();
    fields = layout.lines().map(this::fieldOf).toList();
    long results = fields.stream().mapToLong(field -> aligned(field.rowBytes() / views)).sum();
    long levels = fields.getFirst().rowBytes() / views / fields.getFirst().type().byteSize() / 3;
    itemBytes = ALIGNMENT + Math.max(results, aligned(levels * Integer.BYTES));
    common = new CommonSteps(target, shared, input.identity());
  }

  /** Reads {@code KEY TYPE LENGTH...}, where a dash in the key stands for the field's own name. */
  private Field fieldOf(String line) {
    String[] words = line.split(" ", -1);
    return new Field(
        words[0].replace("-", call.field()),
        ElementType.valueOf(words[1].toUpperCase(Locale.ROOT)),
        Stream.concat(
                input.views().stream().boxed(), Stream.of(words).skip(2).map(Integer::valueOf))
            .toList());
  }

  public static void writeOrigin(MemorySegment origin, int sample, SampleRandom random) {
    origin.setAtIndex(JAVA_LONG, 0, sample);
    origin.setAtIndex(JAVA_LONG, 1, random.at(-1).nextLong());
  }

  @Override
  public List<Field> fields() {
    return fields;
  }

  /** Returns the names of the fields that have their channels as the last axis. */
  public Stream<String> channelsLast() {
    int axes = input.views().isPresent() ? 4 : 3;
    return fields.stream()
        .filter(field -> call.isChannelsLast() && field.shape().size() >= axes)
        .map(Field::name);
  }

  @Override
  public void fill(List<Function<String, MemorySegment>> rows, StageContext context) {
    List<PythonItem> items = new ArrayList<>();
    long bytes = 0;
    for (int number = 0, total = rows.size() * views; number < total; number++) {
      Function<String, MemorySegment> row = rows.get(number / views);
      items.add(new PythonItem(row, number % views, input.valueIn(row, number % views)));
      bytes += items.getLast().value().memory().byteSize() + itemBytes;
      if (number == total - 1 || items.size() == MAX_REQUEST_ITEMS || bytes >= MAX_REQUEST_BYTES) {
        run(items, context);
        items.clear();
        bytes = 0;
      }
    }
    samples.add(rows.size());
  }

  private void run(List<PythonItem> items, StageContext context) {
    CommonSteps.Progress done = common.run(items, context);
    PythonRequest request =
        new PythonRequest(target, done.items(), items.size() * itemBytes, context);
    items.forEach(item -> input.release(item.row(), item.view()));
    request.finish(done.groups(), layout);
    LevelTable table = new LevelTable(request.table(), fields.getFirst().type().byteSize(), call);
    for (int i = 0; i < items.size(); i++) {
      store(request.output().asSlice(i * itemBytes, itemBytes), table, items.get(i));
    }
  }

  private void store(MemorySegment output, LevelTable table, PythonItem item) {
    int pixelBytes = (int) output.get(JAVA_LONG, 0);
    long at = ALIGNMENT;
    for (Field field : fields) {
      long bytes = field.rowBytes() / views;
      MemorySegment tensor = item.row().apply(field.name()).asSlice(item.view() * bytes, bytes);
      if (pixelBytes != 0) {
        table.convert(output.asSlice(at), pixelBytes, tensor);
      } else {
        tensor.copyFrom(output.asSlice(at, bytes));
      }
      at += aligned(bytes);
    }
  }

  @Override
  public Map<String, Long> counters() {
    return Map.of("python_samples", samples.sum(), "python_shared", common.taken.sum());
  }

  @Override
  public void close() {
    common.close();
  }
}
