package io.batchbus.protocol;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.ElementType;
import io.batchbus.Keep;
import io.batchbus.source.Field;
import io.batchbus.source.RowSchema;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.SplittableRandom;
import java.util.TreeMap;
import org.junit.jupiter.api.Test;

class FramesTest {
  private static final List<Field> FIELDS =
      List.of(
          new Field("image", ElementType.FLOAT16, List.of(3, 224)),
          new Field("label", ElementType.INT64, List.of()));

  private static final Frame.Mixing MIXING = new Frame.Mixing(List.of(0.5), 9);
  private static final Frame.EpochSize SIZE = new Frame.EpochSize(200, 400, 1, 500);
  private static final Map<String, Frame> FRAMES =
      Map.ofEntries(
          Map.entry("hello", new Frame.Hello(Frame.VERSION)),
          Map.entry(
              "attach",
              new Frame.Attach(
                  64,
                  true,
                  "python",
                  new Frame.Group("job", 1, 2, 500),
                  new Frame.Slicing(4, -2, true),
                  MIXING,
                  3)),
          Map.entry("begin", new Frame.Begin(7, 9, true, false)),
          Map.entry("progress", new Frame.Progress(3, 9, true, List.of(5, 258))),
          Map.entry("end", new Frame.End(true)),
          Map.entry("detach", new Frame.Detach()),
          Map.entry("describe", new Frame.Describe()),
          Map.entry(
              "compare", new Frame.Compare(true, false, ByteBuffer.wrap(new byte[] {'{', '}'}))),
          Map.entry(
              "compared", new Frame.Compared(List.of(new Frame.Difference("n", "1", "2")), "s")),
          Map.entry("list-labels", new Frame.ListLabels(3, 258)),
          Map.entry(
              "labels",
              new Frame.Labels("id", List.of("n"), ByteBuffer.wrap(new byte[] {5, 0, 0, 0}))),
          Map.entry(
              "label-sets",
              new Frame.LabelSets("id", List.of("n"), ByteBuffer.wrap(new byte[] {0, 0, 0, 0}))),
          Map.entry("stop", new Frame.Stop()),
          Map.entry("closed", new Frame.Closed(true, "nö")),
          Map.entry("produce", new Frame.Produce(true)),
          Map.entry("grow", new Frame.Grow(1L << 32)),
          Map.entry("filled", new Frame.Filled(15, false)),
          Map.entry("import", new Frame.Import("GPU", true)),
          Map.entry("imported", new Frame.Imported(true, false, "no")),
          Map.entry(
              "fetch",
              new Frame.Fetch(7, true, List.of(new Frame.BlockRange(2, 65536, 258)), List.of(5L))),
          Map.entry(
              "fetched",
              new Frame.Fetched(
                  7,
                  List.of(
                      new Frame.GpuBuffer(
                          ByteBuffer.wrap(new byte[] {5}),
                          4096,
                          ByteBuffer.wrap(new byte[] {1, 2}))),
                  List.of(new Frame.GpuPlace(2, 65536, 258)),
                  "no")),
          Map.entry("part", new Frame.Part(ByteBuffer.wrap(new byte[] {5, 1}))),
          Map.entry("sized", new Frame.Sized(7, SIZE, 50)),
          Map.entry("select", new Frame.Select()),
          Map.entry("measure", new Frame.Measure(MIXING)),
          Map.entry("measured", new Frame.Measured(SIZE, "no")),
          Map.entry("look", new Frame.Look(258)),
          Map.entry("looked", new Frame.Looked(300, 5, 258)),
          Map.entry("pick", new Frame.Pick(List.of(5, 258), 9, Keep.UNIFORM, 7)),
          Map.entry("picked", new Frame.Picked("no")),
          Map.entry("orphaned", new Frame.Orphaned()),
          Map.entry("pulse", new Frame.Pulse("no")),
          Map.entry("seed", new Frame.Seed(7, "no")),
          Map.entry("want", new Frame.Want(7, List.of(5L))),
          Map.entry("retire", new Frame.Retire()),
          Map.entry("crashed", new Frame.Crashed("no")),
          Map.entry("output", new Frame.Output(Frame.Output.Channel.STDOUT, "no")),
          Map.entry("quit", new Frame.Quit(true, "nö")),
          Map.entry("fell-behind", new Frame.FellBehind(7, "nö")),
          Map.entry("fill", new Frame.Fill(3, List.of(5L, 258L), 2, 65536, 4096)),
          Map.entry("grown", new Frame.Grown(65536)),
          Map.entry(
              "welcome",
              new Frame.Welcome(
                  new EpochInfo(
                      false,
                      true,
                      true,
                      OptionalLong.of(1L << 32),
                      OptionalLong.empty(),
                      1,
                      true,
                      "id"),
                  2,
                  1 << 21,
                  new PoolLayout(FIELDS, 16, 64),
                  new StreamInfo(
                      7,
                      9,
                      5,
                      new RowSchema(
                          List.of(RowSchema.Role.INPUT, RowSchema.Role.LABEL),
                          10,
                          List.of(0.5),
                          List.of(0.25)),
                      StreamInfo.Device.UPLOADED,
                      Optional.of(new StreamInfo.Shard(4, 2, 8, 200, true)),
                      List.of("a")),
                  List.of(new Frame.Setting("seed", "7")))),
          Map.entry(
              "offer",
              new Frame.Offer(
                  7, 5, 65536, 15, 9, 1L << 32, true, List.of(1), List.of(5, 258), List.of(1))),
          Map.entry("skipped", new Frame.Skipped(2, "a.jpg")),
          Map.entry("warning", new Frame.Warning("no")),
          Map.entry("heartbeat", new Frame.Heartbeat()),
          Map.entry(
              "status",
              new Frame.Status(
                  OptionalLong.of(200),
                  400,
                  1,
                  1 << 20,
                  List.of(new Frame.Setting("seed", "7")),
                  List.of(new Frame.ConsumerStatus(12345, "java", 64, 2, 128, "idle", List.of())),
                  List.of(new Frame.Counter("n", 3)),
                  List.of(new Frame.Figure("f", 0.5)),
                  "no")));

  private static Map<String, byte[]> golden() throws IOException {
    Map<String, byte[]> frames = new TreeMap<>();
    try (InputStream file = FramesTest.class.getResourceAsStream("/golden-frames.txt")) {
      new String(file.readAllBytes(), UTF_8)
          .lines()
          .filter(line -> !line.startsWith("#"))
          .map(line -> line.split(" ", 2))
          .forEach(line -> frames.put(line[0], HexFormat.of().parseHex(line[1].replace(" ", ""))));
    }
    return frames;
  }

  @Test
  void everyFrameHasItsGoldenBytes() throws IOException {
    assertEquals(FRAMES.keySet(), golden().keySet());
    golden()
        .forEach(
            (name, bytes) -> {
              assertArrayEquals(bytes, FrameEncoder.encode(FRAMES.get(name)), name);
              assertEquals(FRAMES.get(name), FrameDecoder.decode(ByteBuffer.wrap(bytes)));
            });
  }

  @Test
  void aFrameThatHasNotArrivedWholeIsLeftInPlace() throws IOException {
    byte[] frame = golden().get("welcome");
    for (int length = 0; length < frame.length; length++) {
      ByteBuffer part = ByteBuffer.wrap(frame, 0, length);
      assertNull(FrameDecoder.decode(part));
      assertEquals(0, part.position());
    }
  }

  @Test
  void anOversizedFrameIsRefusedBeforeItArrives() {
    ByteBuffer length = ByteBuffer.wrap(new byte[] {1, 0, 0x10, 0});
    assertThrows(ProtocolException.class, () -> FrameDecoder.decode(length));
  }

  @Test
  void damagedFramesFailOnlyAsProtocolErrors() throws IOException {
    SplittableRandom random = new SplittableRandom(1);
    int refused = 0;
    for (byte[] frame : golden().values()) {
      for (int i = 0; i < 5_000; i++) {
        byte[] damaged = frame.clone();
        damaged[random.nextInt(damaged.length)] = (byte) random.nextInt();
        try {
          FrameDecoder.decode(ByteBuffer.wrap(damaged));
        } catch (ProtocolException e) {
          refused++;
        }
      }
    }
    assertTrue(refused > 10_000, "refused " + refused);
  }
}
