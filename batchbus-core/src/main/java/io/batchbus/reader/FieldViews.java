package io.batchbus.reader;

import io.batchbus.linux.Descriptor;
import io.batchbus.linux.Mapping;
import io.batchbus.linux.PageMap;
import io.batchbus.linux.Platform;
import io.batchbus.linux.SystemCallException;
import io.batchbus.protocol.PoolLayout;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * Copy-on-write views of one field.
 *
 * <p>Mapping a batch afresh costs a third of copying it, so the field's whole region stays mapped,
 * as a <i>lane</i>, and a view is a part of that. When a view ends, the pages that its holder wrote
 * are dropped. Two live views that touch the same page go into different lanes, or one would see
 * the other's private copy of it. Rows that are not neighbours get a mapping of their own.
 */
final class FieldViews implements AutoCloseable {
  /** Under this size a copy is cheaper. */
  private static final long MIN_VIEW_BYTES = 256 << 10;

  /** A reader that keeps more batches than this gets copies, and so pins no more of the pool. */
  private static final int MAX_LIVE_VIEWS = 3;

  /** Memory, and what to do once nobody can reach it. */
  record View(MemorySegment memory, Runnable end) {}

  private record Span(long start, long end) {}

  private record Lane(Mapping mapping, List<Span> livePages) {}

  private final Descriptor file;
  private final PageMap pageMap;
  private final PoolLayout layout;
  private final int field;
  private final long pageBytes = Platform.pageBytes();
  private final List<Lane> lanes = new ArrayList<>();
  private int liveViews;
  private boolean copiesAreBetter;

  FieldViews(Descriptor file, PageMap pageMap, PoolLayout layout, int field) {
    this.file = file;
    this.pageMap = pageMap;
    this.layout = layout;
    this.field = field;
  }

  /** Returns a view of those rows, unless they are better copied. */
  synchronized Optional<View> view(List<Piece> pieces) {
    long rowBytes = layout.fields().get(field).rowBytes();
    List<Span> spans = new ArrayList<>();
    long bytes = 0;
    for (Piece piece : pieces) {
      long start = layout.offset(field, piece.block(), piece.firstRow());
      boolean adjoins = !spans.isEmpty() && spans.getLast().end() == start;
      spans.add(
          new Span(adjoins ? spans.removeLast().start() : start, start + piece.rows() * rowBytes));
      bytes += piece.rows() * rowBytes;
    }
    if (bytes < MIN_VIEW_BYTES || liveViews == MAX_LIVE_VIEWS || copiesAreBetter) {
      return Optional.empty();
    }
    try {
      Optional<View> view =
          spans.size() == 1 ? Optional.of(inLane(spans.getFirst())) : stitched(spans, bytes);
      liveViews += view.isPresent() ? 1 : 0;
      return view;
    } catch (SystemCallException e) {
      copiesAreBetter = true; // The address space is limited.
      return Optional.empty();
    }
  }

  private View inLane(Span rows) {
    long region = layout.regionOffset(field);
    Span pages = pagesOf(new Span(rows.start() - region, rows.end() - region));
    Lane lane = laneFreeAt(pages);
    lane.mapping().allowWrites(pages.end());
    lane.livePages().add(pages);
    return new View(
        lane.mapping().memory().asSlice(rows.start() - region, rows.end() - rows.start()),
        () -> endInLane(lane, pages));
  }

  private Lane laneFreeAt(Span pages) {
    for (Lane lane : lanes) {
      if (lane.livePages().stream()
          .noneMatch(live -> live.start() < pages.end() && pages.start() < live.end())) {
        return lane;
      }
    }
    long region = layout.regionOffset(field);
    Mapping.Range all = new Mapping.Range(region, layout.regionOffset(field + 1) - region);
    lanes.add(new Lane(Mapping.copyOnWrite(file, List.of(all)), new ArrayList<>()));
    return lanes.getLast();
  }

  private synchronized void endInLane(Lane lane, Span pages) {
    long bytes = pages.end() - pages.start();
    OptionalLong written =
        pageMap.writtenBytes(lane.mapping().memory().address() + pages.start(), bytes);
    if (written.orElse(bytes) > 0) {
      lane.mapping().discard(pages.start(), bytes);
    }
    // A fault for each page costs several times more than one copy.
    copiesAreBetter |= written.orElse(0) > bytes / 2;
    lane.livePages().remove(pages);
    liveViews--;
  }

  private Optional<View> stitched(List<Span> spans, long bytes) {
    List<Mapping.Range> ranges = new ArrayList<>();
    for (int i = 0; i < spans.size(); i++) {
      Span rows = spans.get(i);
      Span pages = pagesOf(rows);
      if ((i > 0 && pages.start() != rows.start())
          || (i < spans.size() - 1 && pages.end() != rows.end())) {
        return Optional.empty();
      }
      ranges.add(new Mapping.Range(pages.start(), pages.end() - pages.start()));
    }
    Mapping mapping = Mapping.copyOnWrite(file, ranges);
    try {
      mapping.allowWrites(mapping.memory().byteSize());
    } catch (SystemCallException e) {
      mapping.close();
      throw e;
    }
    MemorySegment memory = mapping.memory().asSlice(spans.getFirst().start() % pageBytes, bytes);
    return Optional.of(new View(memory, () -> endStitched(mapping)));
  }

  private synchronized void endStitched(Mapping mapping) {
    mapping.close();
    liveViews--;
  }

  private Span pagesOf(Span span) {
    return new Span(
        span.start() / pageBytes * pageBytes, Math.ceilDiv(span.end(), pageBytes) * pageBytes);
  }

  /** Call this only when no view is live. */
  @Override
  public synchronized void close() {
    lanes.forEach(lane -> lane.mapping().close());
  }
}
