package io.batchbus.server.gpu;

import io.batchbus.BatchbusException;
import io.batchbus.device.Accelerator;
import io.batchbus.protocol.Frame.BlockRange;
import io.batchbus.protocol.Frame.GpuPlace;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.IntPredicate;
import java.util.function.Predicate;

/**
 * The parts of the host's pool that the consumers on one GPU have asked for.
 *
 * <p>What a request lacks is uploaded into one region, so a batch usually lies in one piece. The
 * cache grows only to keep blocks that some consumer has yet to finish. Its size therefore follows
 * the batches, the ranks and the read-ahead, without being told of them.
 */
final class GpuCache {
  /** Where a request's ranges lie, in order. They stay there until it is released. */
  record Lease(List<GpuPlace> places, List<Region> regions) {}

  /** What was allocated for one request. */
  static final class Region {
    private final GpuPlace place;
    private final List<Piece> pieces = new ArrayList<>();
    private int leases;

    /** A producer has written it, and the host does not have it. */
    private boolean isOnlyCopy;

    private Region(GpuPlace place) {
      this.place = place;
    }
  }

  private record Piece(BlockRange range, Region region, long offsetInRegion) {
    long end() {
      return range.offset() + range.bytes();
    }

    GpuPlace placeOf(BlockRange part) {
      long offset = region.place.offset() + offsetInRegion + part.offset() - range.offset();
      return new GpuPlace(region.place.buffer(), offset, part.bytes());
    }
  }

  /** A stretch of a request that one piece has, or none. */
  private record Part(BlockRange range, Optional<Piece> piece) {}

  private final Accelerator gpu;
  private final MemorySegment host;
  private final GpuAllocator allocator;

  /** Oldest first. */
  private final Set<Region> regions = new LinkedHashSet<>();

  /** For each block, its pieces by their offsets on the host. */
  private final Map<Integer, NavigableMap<Long, Piece>> blocks = new HashMap<>();

  GpuCache(Accelerator gpu, MemorySegment host, long limitBytes) {
    this.gpu = gpu;
    this.host = host;
    allocator = new GpuAllocator(gpu, limitBytes);
  }

  List<Accelerator.Buffer> buffers() {
    return allocator.buffers();
  }

  /** Uploads what is missing. If it throws, nothing is leased. */
  Lease read(List<BlockRange> ranges, IntPredicate isBlockInUse) {
    List<Part> parts = ranges.stream().flatMap(range -> split(range).stream()).toList();
    Lease lease = new Lease(new ArrayList<>(), new ArrayList<>());
    parts.forEach(part -> part.piece().ifPresent(piece -> hold(lease, piece.region())));
    List<BlockRange> missing =
        parts.stream().filter(part -> part.piece().isEmpty()).map(Part::range).toList();
    try {
      var uploaded = upload(missing, lease, isBlockInUse).iterator();
      for (Part part : parts) {
        lease.places().add(part.piece().orElseGet(uploaded::next).placeOf(part.range()));
      }
      return lease;
    } catch (BatchbusException e) {
      release(lease);
      throw e;
    }
  }

  /** Makes room for ranges of a block that its producer is about to write on the GPU alone. */
  Lease write(List<BlockRange> ranges, IntPredicate isBlockInUse) {
    Lease lease = new Lease(new ArrayList<>(), new ArrayList<>());
    Region region = allocate(ranges, isBlockInUse);
    hold(lease, region);
    region.isOnlyCopy = true;
    region.pieces.forEach(this::remember);
    region.pieces.forEach(piece -> lease.places().add(piece.placeOf(piece.range())));
    return lease;
  }

  void release(Lease lease) {
    lease.regions().forEach(region -> region.leases--);
  }

  /** The block is about to get other content. */
  void preparing(int block) {
    piecesOf(block).clear();
  }

  /** A consumer that has died may have asked for the block while it was being written. */
  void prepared(int block) {
    piecesOf(block).values().removeIf(piece -> !piece.region().isOnlyCopy);
  }

  /** Copies to the host all that only the GPU has. */
  void completeHost() {
    List<Region> written = regions.stream().filter(region -> region.isOnlyCopy).toList();
    for (Region region : written) {
      for (Piece piece : currentPieces(region)) {
        bufferOf(region).download(piece.placeOf(piece.range()).offset(), onHost(piece));
      }
    }
    gpu.awaitCopies();
    written.forEach(region -> region.isOnlyCopy = false);
  }

  private List<Part> split(BlockRange range) {
    NavigableMap<Long, Piece> pieces = piecesOf(range.block());
    List<Part> parts = new ArrayList<>();
    long end = range.offset() + range.bytes();
    for (long at = range.offset(); at < end; at += parts.getLast().range().bytes()) {
      long start = at;
      Optional<Piece> piece =
          Optional.ofNullable(pieces.floorEntry(start))
              .map(Map.Entry::getValue)
              .filter(before -> before.end() > start);
      long stop =
          piece.map(Piece::end).or(() -> Optional.ofNullable(pieces.higherKey(start))).orElse(end);
      parts.add(new Part(new BlockRange(range.block(), start, Math.min(stop, end) - start), piece));
    }
    return parts;
  }

  private List<Piece> upload(List<BlockRange> ranges, Lease lease, IntPredicate isBlockInUse) {
    if (ranges.isEmpty()) {
      return List.of();
    }
    Region region = allocate(ranges, isBlockInUse);
    hold(lease, region);
    for (Piece piece : region.pieces) {
      bufferOf(region).upload(piece.placeOf(piece.range()).offset(), onHost(piece));
    }
    gpu.awaitCopies();
    region.pieces.forEach(this::remember);
    return region.pieces;
  }

  private Region allocate(List<BlockRange> ranges, IntPredicate isBlockInUse) {
    long bytes = ranges.stream().mapToLong(BlockRange::bytes).sum();
    Predicate<Piece> isWanted = piece -> isBlockInUse.test(piece.range().block());
    Region region =
        allocator
            .take(bytes)
            .or(() -> evictFor(bytes, isWanted))
            .or(() -> allocator.grow(bytes))
            .or(() -> evictFor(bytes, _ -> false))
            .map(Region::new)
            .orElseThrow(
                () ->
                    new BatchbusException(
                        "the server has no room for %s more there. It takes at most --memory, and a quarter of what is free"
                            .formatted(Units.bytes(bytes))));
    long offset = 0;
    for (BlockRange range : ranges) {
      region.pieces.add(new Piece(range, region, offset));
      offset += range.bytes();
    }
    regions.add(region);
    return region;
  }

  private Optional<GpuPlace> evictFor(long bytes, Predicate<Piece> isWanted) {
    for (Region region : List.copyOf(regions)) {
      List<Piece> current = currentPieces(region);
      if (region.leases == 0
          && current.stream().noneMatch(piece -> region.isOnlyCopy || isWanted.test(piece))) {
        current.forEach(piece -> piecesOf(piece.range().block()).remove(piece.range().offset()));
        regions.remove(region);
        allocator.free(region.place);
        Optional<GpuPlace> place = allocator.take(bytes);
        if (place.isPresent()) {
          return place;
        }
      }
    }
    return Optional.empty();
  }

  private List<Piece> currentPieces(Region region) {
    return region.pieces.stream()
        .filter(piece -> piece.equals(piecesOf(piece.range().block()).get(piece.range().offset())))
        .toList();
  }

  private static void hold(Lease lease, Region region) {
    region.leases++;
    lease.regions().add(region);
  }

  private void remember(Piece piece) {
    piecesOf(piece.range().block()).put(piece.range().offset(), piece);
  }

  private NavigableMap<Long, Piece> piecesOf(int block) {
    return blocks.computeIfAbsent(block, _ -> new TreeMap<>());
  }

  private Accelerator.Buffer bufferOf(Region region) {
    return buffers().get(region.place.buffer());
  }

  private MemorySegment onHost(Piece piece) {
    return host.asSlice(piece.range().offset(), piece.range().bytes());
  }
}
