package io.batchbus.pipeline.stage;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.pipeline.sample.VaryingTensors;
import io.batchbus.source.Field;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * Runs a field's Python steps on a block, in one request to the thread's worker. Each view of each
 * row is an item.
 *
 * <pre>
 * The shared memory:
 *   0 the item that the worker is on   8 the step that it is on   64 a {@link LevelTable}
 *   then for each item: its input; whether its result is levels for the table; its results
 * </pre>
 */
public final class PythonStage implements Stage {
  /** Goes with each row, for whichever thread finishes its block: its sample and its seed. */
  public static final Field ORIGIN = new Field("the origin", ElementType.INT64, List.of(2));

  private static final int ALIGNMENT = 64;
  private static final int ITEM_AT = 0;
  private static final int STEP_AT = 8;
  private static final int TABLE_AT = 64;
  private static final int ITEMS_AT = TABLE_AT + LevelTable.MAX_BYTES;

  /** A block of large pictures takes several requests. */
  private static final long MAX_REQUEST_BYTES = 32 << 20;

  private static final int MAX_REQUEST_ITEMS = 256;

  private record Item(
      Function<String, MemorySegment> row, int view, VaryingTensors.Tensor value, long at) {
    long flagAt() {
      return at + aligned(value.memory().byteSize());
    }
  }

  private final PythonCall call;
  private final PythonHost host;
  private final PythonInput input;
  private final IntFunction<String> describe;
  private final int views;
  private final List<Field> fields = new ArrayList<>();
  private final LongAdder samples = new LongAdder();

  /** The key, type and shape of each result, as the probe has told them. */
  private String results = "";

  /** Runs the steps on the row, to learn which fields they make. */
  public PythonStage(
      PythonCall call,
      PythonHost host,
      PythonInput input,
      IntFunction<String> describe,
      Function<String, MemorySegment> row,
      StageContext context) {
    this.call = call;
    this.host = host;
    this.input = input;
    this.describe = describe;
    views = input.views().orElse(1);
    List<Item> first = List.of(new Item(row, 0, input.valueIn(row, 0), ITEMS_AT));
    results = ask(first, send(first, context), context);
    results.lines().map(this::fieldOf).forEach(fields::add);
  }

  /** Reads {@code KEY TYPE LENGTH...}, where the key of a result that is no dict is a dash. */
  private Field fieldOf(String line) {
    String[] words = line.split(" ", -1);
    return new Field(
        words[0].equals("-") ? call.field() : words[0],
        ElementType.valueOf(words[1].toUpperCase(Locale.ROOT)),
        Stream.concat(
                input.views().stream().boxed(), Stream.of(words).skip(2).map(Integer::valueOf))
            .toList());
  }

  public static void writeOrigin(MemorySegment origin, int sample, SampleRandom random) {
    origin.setAtIndex(JAVA_LONG, 0, sample);
    origin.setAtIndex(JAVA_LONG, 1, random.nextLong());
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
    List<Item> items = new ArrayList<>();
    for (int number = 0, total = rows.size() * views; number < total; number++) {
      Function<String, MemorySegment> row = rows.get(number / views);
      long at = items.isEmpty() ? ITEMS_AT : endOf(items.getLast());
      items.add(new Item(row, number % views, input.valueIn(row, number % views), at));
      if (number == total - 1
          || items.size() == MAX_REQUEST_ITEMS
          || endOf(items.getLast()) >= MAX_REQUEST_BYTES) {
        run(items, context);
        items.clear();
      }
    }
    samples.add(rows.size());
  }

  private void run(List<Item> items, StageContext context) {
    MemorySegment memory = send(items, context);
    items.forEach(item -> input.release(item.row(), item.view()));
    ask(items, memory, context);
    LevelTable table =
        new LevelTable(
            memory.asSlice(TABLE_AT), fields.getFirst().type().byteSize(), call.isChannelsLast());
    for (Item item : items) {
      boolean isLevels = memory.get(JAVA_LONG, item.flagAt()) != 0;
      long at = item.flagAt() + ALIGNMENT;
      for (Field field : fields) {
        long bytes = field.rowBytes() / views;
        MemorySegment target = item.row().apply(field.name()).asSlice(item.view() * bytes, bytes);
        if (isLevels) {
          table.convert(memory.asSlice(at, bytes), target);
        } else {
          target.copyFrom(memory.asSlice(at, bytes));
        }
        at += aligned(bytes);
      }
    }
  }

  private long endOf(Item item) {
    long end = item.flagAt() + ALIGNMENT;
    for (Field field : fields) {
      end += aligned(field.rowBytes() / views);
    }
    return end;
  }

  private static long aligned(long bytes) {
    return Math.ceilDiv(bytes, ALIGNMENT) * ALIGNMENT;
  }

  /** Copies the inputs into the worker's memory, and returns that. */
  private MemorySegment send(List<Item> items, StageContext context) {
    MemorySegment memory = context.workerOf(host).memory(endOf(items.getLast()));
    memory.set(JAVA_LONG, ITEM_AT, 0);
    memory.set(JAVA_LONG, STEP_AT, -1);
    items.forEach(item -> memory.asSlice(item.at()).copyFrom(item.value().memory()));
    return memory;
  }

  private String ask(List<Item> items, MemorySegment memory, StageContext context) {
    long deadlineNs = context.blockStartNs() + host.limit().toNanos();
    PythonWorker.Reply reply = context.workerOf(host).ask(requestFor(items), deadlineNs);
    if (reply.outcome() == PythonWorker.Outcome.DONE) {
      return reply.text();
    }
    Item item = items.get(Math.clamp(memory.get(JAVA_LONG, ITEM_AT), 0, items.size() - 1));
    String sample = describe.apply((int) item.row().apply(ORIGIN.name()).get(JAVA_LONG, 0));
    String step = call.nameOf(memory.get(JAVA_LONG, STEP_AT));
    String message =
        switch (reply.outcome()) {
          case TIMED_OUT ->
              "the Python step %s is still on %s after %s for its block. If it is that slow, raise stall_timeout"
                  .formatted(step, sample, Units.seconds(host.limit()));
          case DIED ->
              "the worker of the Python step %s died on %s, %s"
                  .formatted(step, sample, reply.text());
          default -> "the Python step %s failed on %s: %s".formatted(step, sample, reply.text());
        };
    throw new BatchbusException(
        message.lines().map(Printable::of).collect(Collectors.joining("\n  ")));
  }

  private String requestFor(List<Item> items) {
    List<List<Object>> described = new ArrayList<>();
    for (Item item : items) {
      long rowSeed = item.row().apply(ORIGIN.name()).getAtIndex(JAVA_LONG, 1);
      long seed = SampleRandom.hash(SampleRandom.hash(rowSeed, call.number()), item.view());
      described.add(List.of(seed >>> 1, item.value().shape(), item.at(), item.flagAt()));
    }
    return "[%d, \"%s\", \"%s\", \"%s\", %s]"
        .formatted(
            call.number(),
            input.typeName(),
            call.wanted().map(ElementType::toString).orElse(""),
            results.replace("\n", "\\n"),
            described);
  }

  @Override
  public Map<String, Long> counters() {
    return Map.of("python_samples", samples.sum());
  }
}
