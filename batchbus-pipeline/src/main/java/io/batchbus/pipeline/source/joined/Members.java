package io.batchbus.pipeline.source.joined;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Box;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.source.catalog.StoredBoxes;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Pieces;
import io.batchbus.source.StoredSample;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;

/** Listings whose samples are numbered one after another, and whose labels are numbered alike. */
final class Members {
  final List<Member> all;
  final int[] starts;
  final List<String> classes;
  final List<String> boxClasses;
  private final List<IntUnaryOperator> labelNumbers = new ArrayList<>();
  private final List<IntUnaryOperator> boxNumbers = new ArrayList<>();
  private final List<Optional<Labels>> labels = new ArrayList<>();
  private final List<Map<String, SourceField>> fields = new ArrayList<>();

  /** Takes the united names of the samples' classes, and those of the boxes from the label 1 on. */
  Members(List<Member> all, List<String> classes, List<String> boxClasses) {
    this.all = all;
    this.classes = classes;
    this.boxClasses = boxClasses;
    starts = new int[all.size() + 1];
    for (Member member : all) {
      Catalog catalog = member.catalog();
      long end = (long) starts[labels.size()] + catalog.size();
      if (end >= Integer.MAX_VALUE) {
        throw new BatchbusException("the sources have 2^31 samples or more in all. Leave some out");
      }
      starts[labels.size() + 1] = (int) end;
      labels.add(catalog.labels());
      labelNumbers.add(ClassUnion.renumbering(member, classesOf(member), classes));
      boxNumbers.add(ClassUnion.renumbering(member, catalog.annotations().names(), boxClasses));
      Map<String, SourceField> byName = new LinkedHashMap<>();
      catalog.sourceFields().forEach(each -> byName.put(each.field().name(), each));
      fields.add(byName);
    }
  }

  static List<String> classesOf(Member member) {
    return member.catalog().labels().map(Labels::classes).orElse(List.of());
  }

  /** Where one of all the samples is. */
  record Place(int member, Member source, int sample) {
    Catalog catalog() {
      return source.catalog();
    }
  }

  Place placeOf(int sample) {
    int member = Pieces.runOf(starts, sample);
    return new Place(member, all.get(member), sample - starts[member]);
  }

  int size() {
    return starts[all.size()];
  }

  Map<String, SourceField> fieldsOf(int member) {
    return fields.get(member);
  }

  /** Returns none unless all have some. If any member's are multi-hot, all are. */
  Optional<Labels> labels() {
    if (labels.stream().anyMatch(Optional::isEmpty)) {
      return Optional.empty();
    }
    if (labels.stream().anyMatch(own -> own.orElseThrow().isMultiHot())) {
      return Optional.of(
          Labels.multiHot(
              sample -> labelsOf(sample).filter(n -> n >= 0).sorted().toArray(), classes));
    }
    return Optional.of(new Labels(this::labelOf, classes));
  }

  private long labelOf(int sample) {
    Place place = placeOf(sample);
    long own = labels.get(place.member).orElseThrow().values().applyAsLong(place.sample);
    return labelNumbers.get(place.member).applyAsInt((int) own);
  }

  private IntStream labelsOf(int sample) {
    Place place = placeOf(sample);
    return IntStream.of(labels.get(place.member).orElseThrow().classesOf(place.sample))
        .map(labelNumbers.get(place.member));
  }

  StoredBoxes boxesOf(int sample, StoredSample stored) throws BadSampleException {
    Place place = placeOf(sample);
    StoredBoxes own =
        place.catalog().annotations().boxes().orElseThrow().read(place.sample, stored);
    IntUnaryOperator numbers = boxNumbers.get(place.member);
    List<Box> boxes = new ArrayList<>();
    for (Box box : own.boxes()) {
      long label = numbers.applyAsInt((int) box.label() - 1) + 1L;
      if (label == 0) {
        throw new BadSampleException(
            own.where().apply(boxes.size()) + " has a class without a name");
      }
      boxes.add(new Box(box.left(), box.top(), box.right(), box.bottom(), label, box.isCrowd()));
    }
    return new StoredBoxes(boxes, own.isNormalized(), own.width(), own.height(), own.where());
  }
}
