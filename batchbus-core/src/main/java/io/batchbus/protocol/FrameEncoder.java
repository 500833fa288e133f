package io.batchbus.protocol;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.source.Field;
import io.batchbus.source.RowSchema;
import java.io.ByteArrayOutputStream;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.OptionalLong;
import java.util.function.Consumer;

/** Turns a frame into bytes: {@code u32 length | u8 type | body}, little-endian. */
final class FrameEncoder {
  private final ByteArrayOutputStream bytes = new ByteArrayOutputStream();

  private FrameEncoder() {}

  static byte[] encode(Frame frame) {
    FrameEncoder encoder = new FrameEncoder().u32(0).body(frame);
    byte[] result = encoder.bytes.toByteArray();
    for (int i = 0; i < Integer.BYTES; i++) {
      result[i] = (byte) ((result.length - Integer.BYTES) >> (8 * i));
    }
    return result;
  }

  private FrameEncoder body(Frame frame) {
    return switch (frame) {
      case Frame.Reply f -> reply(f);
      case Frame.Hello f -> u8(FrameType.HELLO).u32(FrameType.MAGIC).u32(f.version());
      case Frame.Attach f ->
          u8(FrameType.ATTACH)
              .u32(f.batchSize())
              .bool(f.joinsNow())
              .text(f.client())
              .group(f.group())
              .u32(f.slicing().offset())
              .u64(f.slicing().reorderSeed())
              .bool(f.slicing().dropsLast())
              .mixing(f.mixing())
              .u32(f.epochs());
      case Frame.Select _ -> u8(FrameType.SELECT);
      case Frame.Measure f -> u8(FrameType.MEASURE).mixing(f.mixing());
      case Frame.Look f -> u8(FrameType.LOOK).u32(f.triggerEnd());
      case Frame.Pick f ->
          u8(FrameType.PICK).u32s(f.bounds()).u32(f.limit()).text(f.keep().name()).u64(f.seed());
      case Frame.Import f -> u8(FrameType.IMPORT).text(f.device()).bool(f.evenAlone());
      case Frame.Fetch f ->
          u8(FrameType.FETCH)
              .u64(f.number())
              .bool(f.writes())
              .list(f.ranges(), each -> u32(each.block()).u64(each.offset()).u64(each.bytes()))
              .list(f.released(), this::u64);
      case Frame.Begin f ->
          u8(FrameType.BEGIN)
              .u32(f.epoch())
              .u64(f.leastPass())
              .bool(f.hasMarks())
              .bool(f.resumes());
      case Frame.Progress f ->
          u8(FrameType.PROGRESS)
              .u64(f.taken())
              .u64(f.waitedNs())
              .bool(f.busyElsewhere())
              .list(f.released(), this::u32);
      case Frame.End f -> u8(FrameType.END).bool(f.completed());
      case Frame.Detach _ -> u8(FrameType.DETACH);
      case Frame.Describe _ -> u8(FrameType.DESCRIBE);
      case Frame.Compare f -> u8(FrameType.COMPARE).bool(f.last()).bool(f.adds()).raw(f.spec());
      case Frame.ListLabels f -> u8(FrameType.LIST_LABELS).u32(f.firstClass()).u32(f.firstSample());
      case Frame.Stop _ -> u8(FrameType.STOP);
      case Frame.Produce f -> u8(FrameType.PRODUCE).bool(f.fills());
      case Frame.Grow f -> u8(FrameType.GROW).u64(f.bytes());
      case Frame.Filled f -> u8(FrameType.FILLED).u32(f.rows()).bool(f.last());
      case Frame.Seed f -> u8(FrameType.SEED).u64(f.firstPass()).text(f.origin());
      case Frame.Want f -> u8(FrameType.WANT).u64(f.pass()).list(f.batch(), this::u64);
      case Frame.Retire _ -> u8(FrameType.RETIRE);
      case Frame.Crashed f -> u8(FrameType.CRASHED).text(f.message());
      case Frame.Pulse f -> u8(FrameType.PULSE).text(f.activity());
      case Frame.Quit f -> u8(FrameType.QUIT).bool(f.failed()).text(f.message());
    };
  }

  private FrameEncoder reply(Frame.Reply frame) {
    return switch (frame) {
      case Frame.Sized f -> u8(FrameType.SIZED).u32(f.epoch()).size(f.whole()).u64(f.owed());
      case Frame.Part f -> u8(FrameType.PART).raw(f.bytes());
      case Frame.Measured f -> u8(FrameType.MEASURED).size(f.size()).text(f.refusal());
      case Frame.Looked f ->
          u8(FrameType.LOOKED).u32(f.sourceSamples()).u32(f.unordered()).u32(f.triggerEnd());
      case Frame.Picked f -> u8(FrameType.PICKED).text(f.refusal());
      case Frame.Orphaned _ -> u8(FrameType.ORPHANED);
      case Frame.Imported f ->
          u8(FrameType.IMPORTED).bool(f.isShared()).bool(f.isOwn()).text(f.whyNot());
      case Frame.Fetched f ->
          u8(FrameType.FETCHED)
              .u64(f.number())
              .list(f.added(), each -> raw(each.handle()).u64(each.bytes()).raw(each.pattern()))
              .list(f.places(), each -> u32(each.buffer()).u64(each.offset()).u64(each.bytes()))
              .text(f.whyNot());
      case Frame.Welcome f ->
          u8(FrameType.WELCOME)
              .epochInfo(f.epochInfo())
              .u64(f.skipped())
              .u64(f.fileBytes())
              .layout(f.layout())
              .info(f.info())
              .list(f.settings(), this::setting);
      case Frame.Fill f ->
          u8(FrameType.FILL)
              .u64(f.pass())
              .list(f.samples(), this::u64)
              .u32(f.block())
              .u64(f.offset())
              .u64(f.bytes());
      case Frame.Compared f ->
          u8(FrameType.COMPARED)
              .list(f.differences(), each -> text(each.name()).text(each.there()).text(each.here()))
              .text(f.added());
      case Frame.Labels f ->
          u8(FrameType.LABELS).text(f.identity()).list(f.classes(), this::text).raw(f.labels());
      case Frame.LabelSets f ->
          u8(FrameType.LABEL_SETS).text(f.identity()).list(f.classes(), this::text).raw(f.labels());
      case Frame.Grown f -> u8(FrameType.GROWN).u64(f.offset());
      case Frame.FellBehind f -> u8(FrameType.FELL_BEHIND).u32(f.epoch()).text(f.message());
      case Frame.Offer f -> offer(f);
      case Frame.Output f -> u8(FrameType.OUTPUT).text(f.channel().name()).text(f.text());
      case Frame.Warning f -> u8(FrameType.WARNING).text(f.message());
      case Frame.Skipped f -> u8(FrameType.SKIPPED).u64(f.total()).text(f.message());
      case Frame.Heartbeat _ -> u8(FrameType.HEARTBEAT);
      case Frame.Closed f -> u8(FrameType.CLOSED).bool(f.failed()).text(f.message());
      case Frame.Status f ->
          u8(FrameType.STATUS)
              .optional(f.samples())
              .u64(f.prepared())
              .u64(f.skipped())
              .u64(f.poolBytes())
              .list(f.settings(), this::setting)
              .list(f.consumers(), this::consumer)
              .list(f.counters(), counter -> text(counter.name()).u64(counter.value()))
              .list(f.figures(), this::figure)
              .text(f.bottleneck());
    };
  }

  private FrameEncoder offer(Frame.Offer f) {
    return u8(FrameType.OFFER)
        .u32(f.epoch())
        .u32(f.block())
        .u64(f.offset())
        .u32(f.rows())
        .u64(f.pass())
        .u64(f.remaining())
        .bool(f.viewable())
        .u32s(f.picks())
        .u32s(f.samples())
        .u32s(f.padding());
  }

  private FrameEncoder group(Frame.Group group) {
    return text(group.name()).u32(group.rank()).u32(group.size()).u32(group.timeoutMs());
  }

  private FrameEncoder mixing(Frame.Mixing mixing) {
    return list(mixing.shares(), this::f64).u32(mixing.epochLength());
  }

  private FrameEncoder size(Frame.EpochSize size) {
    return u64(size.samples()).u64(size.jobSamples()).u64(size.skipped()).u64(size.sourceSamples());
  }

  private FrameEncoder epochInfo(EpochInfo epochInfo) {
    return bool(epochInfo.sequential())
        .bool(epochInfo.shuffled())
        .bool(epochInfo.rows())
        .optional(epochInfo.samples())
        .optional(epochInfo.batches())
        .u32(epochInfo.batchSize())
        .bool(epochInfo.grows())
        .text(epochInfo.identity());
  }

  private FrameEncoder info(StreamInfo info) {
    RowSchema schema = info.schema();
    return u64(info.seed())
        .u64(info.firstPass())
        .u64(info.mixSeed())
        .list(schema.roles(), role -> text(role.name()))
        .u32(schema.classCount())
        .list(schema.mean(), this::f64)
        .list(schema.deviation(), this::f64)
        .text(info.device().name())
        .list(info.shard().stream().toList(), this::shard)
        .list(info.sources(), this::text);
  }

  private void shard(StreamInfo.Shard shard) {
    u32(shard.firstRank())
        .u32(shard.ranks())
        .u32(shard.world())
        .u64(shard.jobSamples())
        .bool(shard.isLocal());
  }

  private void setting(Frame.Setting setting) {
    text(setting.name()).text(setting.value());
  }

  private FrameEncoder optional(OptionalLong count) {
    return u64(count.orElse(-1) + 1);
  }

  private FrameEncoder layout(PoolLayout layout) {
    return u32(layout.rowsPerBlock()).u32(layout.blocks()).list(layout.fields(), this::field);
  }

  private void field(Field field) {
    text(field.name()).text(field.type().toString()).list(field.shape(), this::u32);
    text(field.form().name()).u64(field.fill());
  }

  private void consumer(Frame.ConsumerStatus consumer) {
    u32(consumer.pid())
        .text(consumer.client())
        .u32(consumer.batchSize())
        .u32(consumer.epochs())
        .u64(consumer.samples())
        .text(consumer.state())
        .list(consumer.figures(), this::figure);
  }

  private void figure(Frame.Figure figure) {
    text(figure.name()).f64(figure.value());
  }

  private FrameEncoder u8(int value) {
    bytes.write(value);
    return this;
  }

  private FrameEncoder bool(boolean value) {
    return u8(value ? 1 : 0);
  }

  private FrameEncoder u32(int value) {
    return u8(value).u8(value >> 8).u8(value >> 16).u8(value >> 24);
  }

  private FrameEncoder u64(long value) {
    return u32((int) value).u32((int) (value >> 32));
  }

  private void f64(double value) {
    u64(Double.doubleToLongBits(value));
  }

  private FrameEncoder text(String value) {
    return raw(value.getBytes(UTF_8));
  }

  private FrameEncoder raw(ByteBuffer value) {
    return raw(MemorySegment.ofBuffer(value).toArray(ValueLayout.JAVA_BYTE));
  }

  private FrameEncoder raw(byte[] value) {
    u32(value.length).bytes.writeBytes(value);
    return this;
  }

  /** An offer has two numbers for each row and consumer, which is worth a loop of its own. */
  private FrameEncoder u32s(List<Integer> values) {
    ByteBuffer all =
        ByteBuffer.allocate((1 + values.size()) * Integer.BYTES).order(ByteOrder.LITTLE_ENDIAN);
    all.putInt(values.size());
    for (Object value : values.toArray()) {
      all.putInt((Integer) value);
    }
    bytes.writeBytes(all.array());
    return this;
  }

  private <T> FrameEncoder list(List<T> values, Consumer<T> each) {
    u32(values.size());
    values.forEach(each);
    return this;
  }
}
