package io.batchbus.pipeline.source.table;

import io.batchbus.pipeline.storage.Blob;
import io.batchbus.source.Pieces;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.stream.IntStream;

/** Which row of which file each sample is. */
final class TableRows {
  /** The row groups that hold a sample. */
  final List<RowGroup> groups = new ArrayList<>();

  /** The first sample of each group, and then the number of samples. */
  final int[] starts;

  /** The rows of each group's samples. It is empty for a group whose rows are all samples. */
  private final List<int[]> rows = new ArrayList<>();

  TableRows(List<TableIndex> indexes) {
    IntStream.Builder ends = IntStream.builder().add(0);
    int size = 0;
    for (TableIndex index : indexes) {
      BitSet isSample = index.sampleRows();
      long[] counts = index.saved().integers(TableIndex.ROWS);
      long[] bytes = index.saved().integers(TableIndex.BYTES);
      for (int group = 0, first = 0; group < counts.length; first += (int) counts[group++]) {
        int count = (int) counts[group];
        BitSet kept = isSample.get(first, first + count);
        if (!kept.isEmpty()) {
          groups.add(new RowGroup(index.file(), first, count, bytes[group]));
          rows.add(kept.cardinality() == count ? new int[0] : kept.stream().toArray());
          size = Math.addExact(size, kept.cardinality());
          ends.add(size);
        }
      }
    }
    starts = ends.build().toArray();
  }

  int size() {
    return starts[groups.size()];
  }

  Blob fileOf(int sample) {
    return groups.get(Pieces.runOf(starts, sample)).file();
  }

  long rowOf(int sample) {
    int group = Pieces.runOf(starts, sample);
    int within = sample - starts[group];
    int[] kept = rows.get(group);
    return groups.get(group).firstRow() + (kept.length == 0 ? within : kept[within]);
  }

  String describe(int sample) {
    return "row %d of %s".formatted(rowOf(sample), fileOf(sample));
  }
}
