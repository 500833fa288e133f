package io.batchbus.pipeline.stage;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.Collectors;

/**
 * One request to a thread's worker. The other side is {@code _steps/worker.py}.
 *
 * <pre>
 * The shared memory:
 *   0 the item that the worker is on   8 the step that it is on   64 a {@link LevelTable}
 *   then each item's input, and then the output
 * </pre>
 */
final class PythonRequest {
  static final int ALIGNMENT = 64;

  private static final int ITEM_AT = 0;
  private static final int STEP_AT = 8;
  private static final int TABLE_AT = 64;

  /** What all requests of a stage have in common. */
  record Target(PythonCall call, PythonHost host, String inputType, IntFunction<String> describe) {}

  private final Target target;
  private final List<PythonItem> items;
  private final StageContext context;
  private final MemorySegment memory;
  private final List<List<Object>> described = new ArrayList<>();
  private final long outputAt;
  private final long outputBytes;

  /**
   * Copies the inputs into the worker's memory, which is its own until the thread's next request.
   */
  PythonRequest(Target target, List<PythonItem> items, long outputBytes, StageContext context) {
    this.target = target;
    this.items = items;
    this.outputBytes = outputBytes;
    this.context = context;
    long at = TABLE_AT + LevelTable.MAX_BYTES;
    outputAt = at + inputBytes(items);
    memory = context.workerOf(target.host).memory(outputAt + outputBytes);
    memory.set(JAVA_LONG, ITEM_AT, 0);
    memory.set(JAVA_LONG, STEP_AT, -1);
    for (PythonItem item : items) {
      memory.asSlice(at).copyFrom(item.value().memory());
      described.add(List.of(item.seed(target.call), item.value().shape(), at));
      at += aligned(item.value().memory().byteSize());
    }
  }

  static long aligned(long bytes) {
    return Math.ceilDiv(bytes, ALIGNMENT) * ALIGNMENT;
  }

  static long inputBytes(List<PythonItem> items) {
    return items.stream().mapToLong(item -> aligned(item.value().memory().byteSize())).sum();
  }

  MemorySegment table() {
    return memory.asSlice(TABLE_AT);
  }

  MemorySegment output() {
    return memory.asSlice(outputAt, outputBytes);
  }

  /**
   * Runs all steps from that group on. Each item has an equal part of the output.
   *
   * @param layout a line for each result; if it is empty, the reply tells it
   */
  PythonWorker.Reply finish(int firstGroup, String layout) {
    return ask(firstGroup, "null", layout);
  }

  /** Runs those groups of steps. The reply has the length of each saved result in the output. */
  PythonWorker.Reply save(int firstGroup, int endGroup) {
    return ask(firstGroup, "" + endGroup, "");
  }

  private PythonWorker.Reply ask(int firstGroup, String endGroup, String layout) {
    PythonCall call = target.call;
    String json =
        "[%d, %d, %s, \"%s\", \"%s\", \"%s\", %d, %d, %s]"
            .formatted(
                call.number(),
                firstGroup,
                endGroup,
                firstGroup == 0 ? target.inputType : "saved",
                call.wanted().map(ElementType::toString).orElse(""),
                layout.replace("\n", "\\n"),
                outputAt,
                outputBytes,
                described);
    long deadlineNs = System.nanoTime() + context.leftNs(target.host);
    PythonWorker.Reply reply = context.workerOf(target.host).ask(json, deadlineNs);
    if (reply.outcome() != PythonWorker.Outcome.DONE) {
      throw failure(reply);
    }
    return reply;
  }

  private BatchbusException failure(PythonWorker.Reply reply) {
    PythonItem item = items.get(Math.clamp(memory.get(JAVA_LONG, ITEM_AT), 0, items.size() - 1));
    String sample = target.describe.apply(item.sample());
    String step = target.call.nameOf(memory.get(JAVA_LONG, STEP_AT));
    String message =
        switch (reply.outcome()) {
          case TIMED_OUT ->
              "the Python step %s is still on %s after %s for its block. If it is that slow, raise stall_timeout"
                  .formatted(step, sample, Units.seconds(target.host.limit()));
          case DIED ->
              "the worker of the Python step %s died on %s, %s"
                  .formatted(step, sample, reply.text());
          default -> "the Python step %s failed on %s: %s".formatted(step, sample, reply.text());
        };
    return new BatchbusException(
        message.lines().map(Printable::of).collect(Collectors.joining("\n  ")));
  }
}
