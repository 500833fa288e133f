package io.batchbus.protocol;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.ElementType;
import io.batchbus.Keep;
import io.batchbus.source.Field;
import io.batchbus.source.RowSchema;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Turns bytes into frames. Whatever the bytes, it fails only with a {@link ProtocolException}. */
final class FrameDecoder {
  static final int MAX_FRAME_BYTES = 1 << 20;

  private final ByteBuffer body;

  private FrameDecoder(ByteBuffer body) {
    this.body = body.order(ByteOrder.LITTLE_ENDIAN);
  }

  /** Takes one frame from the input, or returns null if it has not arrived whole. */
  static @Nullable Frame decode(ByteBuffer input) {
    if (input.remaining() < Integer.BYTES) {
      return null;
    }
    int length = input.order(ByteOrder.LITTLE_ENDIAN).getInt(input.position());
    if (length < 1 || length > MAX_FRAME_BYTES) {
      throw new ProtocolException(
          "a frame of %s bytes is outside 1 to %d"
              .formatted(Integer.toUnsignedString(length), MAX_FRAME_BYTES));
    }
    int start = input.position() + Integer.BYTES;
    if (input.limit() - start < length) {
      return null;
    }
    input.position(start + length);
    FrameDecoder decoder = new FrameDecoder(input.slice(start, length));
    try {
      Frame frame = decoder.frame();
      if (decoder.body.hasRemaining()) {
        throw new ProtocolException("a frame is longer than its contents");
      }
      return frame;
    } catch (BufferUnderflowException e) {
      throw new ProtocolException("a frame is shorter than its contents");
    }
  }

  private Frame frame() {
    byte type = body.get();
    return switch (type) {
      case FrameType.HELLO -> hello();
      case FrameType.ATTACH ->
          new Frame.Attach(
              u32(),
              bool(),
              text(),
              new Frame.Group(text(), u32(), u32(), u32()),
              new Frame.Slicing(u32(), body.getLong(), bool()),
              mixing(),
              u32());
      case FrameType.PART -> new Frame.Part(ByteBuffer.wrap(raw()));
      case FrameType.SIZED -> new Frame.Sized(u32(), size(), u64());
      case FrameType.SELECT -> new Frame.Select();
      case FrameType.MEASURE -> new Frame.Measure(mixing());
      case FrameType.MEASURED -> new Frame.Measured(size(), text());
      case FrameType.LOOK -> new Frame.Look(u32());
      case FrameType.LOOKED -> new Frame.Looked(u32(), u32(), u32());
      case FrameType.PICK -> new Frame.Pick(list(this::u32), u32(), named(Keep.class), u64());
      case FrameType.PICKED -> new Frame.Picked(text());
      case FrameType.ORPHANED -> new Frame.Orphaned();
      case FrameType.BEGIN -> new Frame.Begin(u32(), u64(), bool(), bool());
      case FrameType.PROGRESS -> new Frame.Progress(u64(), u64(), bool(), list(this::u32));
      case FrameType.END -> new Frame.End(bool());
      case FrameType.DETACH -> new Frame.Detach();
      case FrameType.DESCRIBE -> new Frame.Describe();
      case FrameType.COMPARE -> new Frame.Compare(bool(), bool(), ByteBuffer.wrap(raw()));
      case FrameType.COMPARED ->
          new Frame.Compared(list(() -> new Frame.Difference(text(), text(), text())), text());
      case FrameType.LIST_LABELS -> new Frame.ListLabels(u32(), u32());
      case FrameType.LABELS -> new Frame.Labels(text(), list(this::text), ByteBuffer.wrap(raw()));
      case FrameType.LABEL_SETS ->
          new Frame.LabelSets(text(), list(this::text), ByteBuffer.wrap(raw()));
      case FrameType.STOP -> new Frame.Stop();
      case FrameType.CLOSED -> new Frame.Closed(bool(), text());
      case FrameType.PRODUCE -> new Frame.Produce(bool());
      case FrameType.GROW -> new Frame.Grow(u64());
      case FrameType.FILLED -> new Frame.Filled(u32(), bool());
      case FrameType.IMPORT -> new Frame.Import(text(), bool());
      case FrameType.IMPORTED -> new Frame.Imported(bool(), bool(), text());
      case FrameType.FETCH -> fetch();
      case FrameType.FETCHED -> fetched();
      case FrameType.SEED -> new Frame.Seed(u64(), text());
      case FrameType.WANT -> new Frame.Want(u64(), list(this::u64));
      case FrameType.RETIRE -> new Frame.Retire();
      case FrameType.CRASHED -> new Frame.Crashed(text());
      case FrameType.OUTPUT -> new Frame.Output(named(Frame.Output.Channel.class), text());
      case FrameType.PULSE -> new Frame.Pulse(text());
      case FrameType.QUIT -> new Frame.Quit(bool(), text());
      case FrameType.WELCOME ->
          new Frame.Welcome(epochInfo(), u64(), u64(), layout(), info(), settings());
      case FrameType.FILL -> new Frame.Fill(u64(), list(this::u64), u32(), u64(), u64());
      case FrameType.GROWN -> new Frame.Grown(u64());
      case FrameType.FELL_BEHIND -> new Frame.FellBehind(u32(), text());
      case FrameType.OFFER -> offer();
      case FrameType.WARNING -> new Frame.Warning(text());
      case FrameType.SKIPPED -> new Frame.Skipped(u64(), text());
      case FrameType.HEARTBEAT -> new Frame.Heartbeat();
      case FrameType.STATUS -> status();
      default -> throw new ProtocolException("no frame has the type " + Byte.toUnsignedInt(type));
    };
  }

  private Frame.Mixing mixing() {
    return new Frame.Mixing(list(body::getDouble), u32());
  }

  private Frame.EpochSize size() {
    return new Frame.EpochSize(u64(), u64(), u64(), u64());
  }

  private Frame offer() {
    return new Frame.Offer(
        u32(),
        u32(),
        u64(),
        u32(),
        u64(),
        u64(),
        bool(),
        list(this::u32),
        list(this::u32),
        list(this::u32));
  }

  private Frame fetch() {
    return new Frame.Fetch(
        u64(), bool(), list(() -> new Frame.BlockRange(u32(), u64(), u64())), list(this::u64));
  }

  private Frame fetched() {
    return new Frame.Fetched(
        u64(),
        list(() -> new Frame.GpuBuffer(ByteBuffer.wrap(raw()), u64(), ByteBuffer.wrap(raw()))),
        list(() -> new Frame.GpuPlace(u32(), u64(), u64())),
        text());
  }

  private Frame status() {
    return new Frame.Status(
        optional(),
        u64(),
        u64(),
        u64(),
        settings(),
        list(() -> new Frame.ConsumerStatus(u32(), text(), u32(), u32(), u64(), text(), figures())),
        list(() -> new Frame.Counter(text(), u64())),
        figures(),
        text());
  }

  private List<Frame.Figure> figures() {
    return list(() -> new Frame.Figure(text(), body.getDouble()));
  }

  private <E extends Enum<E>> E named(Class<E> type) {
    try {
      return Enum.valueOf(type, text());
    } catch (IllegalArgumentException _) {
      throw new ProtocolException("a frame has an unknown " + type.getSimpleName());
    }
  }

  private StreamInfo info() {
    return new StreamInfo(
        body.getLong(),
        u64(),
        body.getLong(),
        new RowSchema(
            list(() -> named(RowSchema.Role.class)),
            u32(),
            list(body::getDouble),
            list(body::getDouble)),
        named(StreamInfo.Device.class),
        list(() -> new StreamInfo.Shard(u32(), u32(), u32(), u64(), bool())).stream().findFirst(),
        list(this::text));
  }

  private Frame hello() {
    if (body.getInt() != FrameType.MAGIC) {
      throw new ProtocolException("the caller is not a Batchbus client");
    }
    return new Frame.Hello(u32());
  }

  private EpochInfo epochInfo() {
    return new EpochInfo(bool(), bool(), bool(), optional(), optional(), u32(), bool(), text());
  }

  private List<Frame.Setting> settings() {
    return list(() -> new Frame.Setting(text(), text()));
  }

  private OptionalLong optional() {
    long stored = u64();
    return stored == 0 ? OptionalLong.empty() : OptionalLong.of(stored - 1);
  }

  private PoolLayout layout() {
    int rowsPerBlock = u32();
    int blocks = u32();
    return new PoolLayout(list(this::field), rowsPerBlock, blocks);
  }

  private Field field() {
    String name = text();
    String typeName = text();
    ElementType type =
        Stream.of(ElementType.values())
            .filter(each -> each.toString().equals(typeName))
            .findAny()
            .orElseThrow(() -> new ProtocolException("a field has an unknown element type"));
    List<Integer> shape = list(this::u32);
    return new Field(name, type, shape, named(Field.Form.class), (int) body.getLong());
  }

  private boolean bool() {
    return body.get() != 0;
  }

  private int u32() {
    return (int) nonNegative(body.getInt());
  }

  private long u64() {
    return nonNegative(body.getLong());
  }

  private static long nonNegative(long value) {
    if (value < 0) {
      throw new ProtocolException("a number has its top bit set");
    }
    return value;
  }

  private String text() {
    return new String(raw(), UTF_8);
  }

  private byte[] raw() {
    byte[] bytes = new byte[count()];
    body.get(bytes);
    return bytes;
  }

  private <T> List<T> list(Supplier<T> each) {
    List<T> values = new ArrayList<>();
    for (int left = count(); left > 0; left--) {
      values.add(each.get());
    }
    return values;
  }

  /** Reads a length, and checks it before anything is allocated for it. */
  private int count() {
    int count = u32();
    if (count > body.remaining()) {
      throw new BufferUnderflowException();
    }
    return count;
  }
}
