package io.batchbus.reader;

import io.batchbus.os.linux.Descriptor;
import io.batchbus.os.linux.Mapping;
import io.batchbus.os.linux.PageMap;
import io.batchbus.os.linux.SystemCallException;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.Set;

/**
 * Copy-on-write views of one region of the pool.
 *
 * <p>Mapping a batch afresh costs a third of copying it, so the whole region stays mapped, as a
 * <i>lane</i>, and a view is a part of that. When a view ends, the pages that its holder wrote are
 * dropped. Two live views that touch the same page go into different lanes, or one would see the
 * other's private copy of it. Rows that are not neighbours get a mapping of their own.
 *
 * <p>Without a page map there are no views. gVisor has none, and there a write makes a private copy
 * of 2 MiB around it, which would hide the later batches in those pages.
 */
final class RegionViews implements AutoCloseable {
  /** Under this size a copy is cheaper. */
  private static final long MIN_VIEW_BYTES = 256 << 10;

  /** A reader that keeps more batches than this gets copies, and so pins no more of the pool. */
  private static final int MAX_LIVE_BATCHES = 3;

  /** Memory, and what to do once nobody can reach it. */
  record View(MemorySegment memory, Runnable end) {}

  /** Bytes of the file. */
  record Span(long start, long end) {}

  private record Lane(Mapping mapping, List<Span> livePages) {}

  private final Descriptor file;
  private final PageMap pageMap;
  private final Span region;
  private final long pageBytes;
  private final List<Lane> lanes = new ArrayList<>();

  /** The batch of each live view. */
  private final List<Object> liveBatches = new ArrayList<>();

  private boolean copiesAreBetter;

  RegionViews(Descriptor file, PageMap pageMap, Span region, long pageBytes) {
    this.pageBytes = pageBytes;
    this.file = file;
    this.pageMap = pageMap;
    this.region = region;
    copiesAreBetter = !pageMap.isReadable();
  }

  /** Returns a view of those rows, unless they are better copied. */
  synchronized Optional<View> view(List<Span> rows, Object batch) {
    List<Span> spans = new ArrayList<>();
    long bytes = 0;
    for (Span span : rows) {
      boolean adjoins = !spans.isEmpty() && spans.getLast().end() == span.start();
      spans.add(new Span(adjoins ? spans.removeLast().start() : span.start(), span.end()));
      bytes += span.end() - span.start();
    }
    if (bytes < MIN_VIEW_BYTES
        || copiesAreBetter
        || (!liveBatches.contains(batch) && Set.copyOf(liveBatches).size() == MAX_LIVE_BATCHES)) {
      return Optional.empty();
    }
    try {
      Optional<View> view =
          spans.size() == 1 ? Optional.of(inLane(spans.getFirst())) : stitched(spans, bytes);
      view.ifPresent(_ -> liveBatches.add(batch));
      return view.map(made -> new View(made.memory(), () -> end(made, batch)));
    } catch (SystemCallException e) {
      copiesAreBetter = true; // The address space is limited.
      return Optional.empty();
    }
  }

  private synchronized void end(View view, Object batch) {
    view.end().run();
    liveBatches.remove(batch);
  }

  private View inLane(Span rows) {
    Span pages = pagesOf(new Span(rows.start() - region.start(), rows.end() - region.start()));
    Lane lane = laneFreeAt(pages);
    lane.mapping().allowWrites(pages.end());
    lane.livePages().add(pages);
    return new View(
        lane.mapping().memory().asSlice(rows.start() - region.start(), rows.end() - rows.start()),
        () -> endInLane(lane, pages));
  }

  private Lane laneFreeAt(Span pages) {
    for (Lane lane : lanes) {
      if (lane.livePages().stream()
          .noneMatch(live -> live.start() < pages.end() && pages.start() < live.end())) {
        return lane;
      }
    }
    Mapping.Range all = new Mapping.Range(region.start(), region.end() - region.start());
    lanes.add(new Lane(Mapping.copyOnWrite(file, List.of(all)), new ArrayList<>()));
    return lanes.getLast();
  }

  private void endInLane(Lane lane, Span pages) {
    long bytes = pages.end() - pages.start();
    OptionalLong written =
        pageMap.writtenBytes(lane.mapping().memory().address() + pages.start(), bytes);
    if (written.orElse(bytes) > 0) {
      lane.mapping().discard(pages.start(), bytes);
    }
    // A fault for each page costs several times more than one copy.
    copiesAreBetter |= written.orElse(0) > bytes / 2;
    lane.livePages().remove(pages);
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
    return Optional.of(new View(memory, mapping::close));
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
