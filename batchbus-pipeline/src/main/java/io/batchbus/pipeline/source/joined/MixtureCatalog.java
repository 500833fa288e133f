package io.batchbus.pipeline.source.joined;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.ContentChecksums;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.source.Field;
import io.batchbus.source.MixtureSource;
import io.batchbus.text.Printable;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.IntStream;

/** The sources of a mixture, with the classes of all and the fields that all have. */
public final class MixtureCatalog extends JoinedCatalog {
  /** The field that tells which source a sample is of. */
  public static final String SOURCE = "source";

  /** Each format has some of these of its own accord, so nobody misses them. */
  private static final Set<String> KEYS = Set.of("path", "__key__", Annotations.IMAGE_ID);

  private final Members members;
  private final Optional<Labels> labels;
  private final Annotations annotations;
  private final List<SourceField> fields = new ArrayList<>();
  private final String identity;

  /** With pinned classes, labels that are numbers are places in that list. */
  public MixtureCatalog(List<Member> all, Optional<List<String>> pinned, SourceReport report) {
    for (Member other : all) {
      requireAlike(
          all.getFirst(),
          other,
          JoinedCatalog::contentOf,
          "Mix only sources of one kind, or name their columns with --media-column and --mask-column");
      if (!agree(
          LabelKind.of(all.getFirst().catalog()),
          LabelKind.of(other.catalog()),
          pinned.isPresent())) {
        requireAlike(
            all.getFirst(),
            other,
            member -> LabelKind.of(member.catalog()).toString(),
            "To name labels that are numbers, list the classes in their order, and pass that as --classes. Otherwise give all sources labels, or none");
      }
    }
    boolean areClasses = LabelKind.of(all.getFirst().catalog()).areLabels();
    members =
        new Members(
            all,
            pinned
                .filter(_ -> areClasses)
                .orElseGet(() -> ClassUnion.of(all.stream().map(Members::classesOf).toList())),
            ClassUnion.of(
                all.stream().map(member -> member.catalog().annotations().names()).toList()));
    labels = members.labels();
    annotations =
        annotationsOf(
            all.stream().mapToInt(JoinedCatalog::maxBoxesOf).max().orElseThrow(),
            members.boxClasses.hashCode());
    uniteFields(report);
    List<String> own =
        sources().stream().map(each -> each.identity() + ContentChecksums.of(each)).toList();
    identity =
        Catalog.identityOf(own.size(), own::get).replaceFirst("\\d+", String.valueOf(size()));
  }

  private static boolean agree(LabelKind one, LabelKind other, boolean arePinned) {
    return one == other
        || (one.areLabels() == other.areLabels() && (arePinned || !one.areLabels()));
  }

  private static void requireAlike(
      Member one, Member other, Function<Member, String> what, String remedy) {
    if (!what.apply(one).equals(what.apply(other))) {
      throw new BatchbusException(
          Printable.of(
              "the sources disagree: %s has %s, and %s has %s. %s"
                  .formatted(
                      one.name(), what.apply(one), other.name(), what.apply(other), remedy)));
    }
  }

  private void uniteFields(SourceReport report) {
    Set<String> names = new LinkedHashSet<>();
    IntStream.range(0, members.all.size()).forEach(n -> names.addAll(members.fieldsOf(n).keySet()));
    for (String name : names) {
      List<Optional<SourceField>> own =
          IntStream.range(0, members.all.size())
              .mapToObj(n -> Optional.ofNullable(members.fieldsOf(n).get(name)))
              .toList();
      int lacking = own.indexOf(Optional.empty());
      if (lacking < 0) {
        fields.add(unite(own.stream().map(Optional::orElseThrow).toList()));
      } else if (!KEYS.contains(name)) {
        Member having =
            members.all.get(
                IntStream.range(0, own.size())
                    .filter(n -> own.get(n).isPresent())
                    .findFirst()
                    .orElseThrow());
        String difference =
            "%s has and %s lacks".formatted(having.name(), members.all.get(lacking).name());
        if (name.equals("label")) {
          throw new BatchbusException(
              Printable.of(
                  "the sources disagree in their labels, which %s. Give all sources labels of one kind"
                      .formatted(difference)));
        }
        report.leaveOut("the field %s, which %s".formatted(name, difference), "");
      }
    }
  }

  private SourceField unite(List<SourceField> own) {
    SourceField united = own.getFirst();
    for (int member = 1; member < own.size(); member++) {
      SourceField other = own.get(member);
      Optional<Field> both = UnitedFields.of(united, other);
      if (both.isEmpty()) {
        throw new BatchbusException(
            Printable.of(
                "the sources disagree: the field %s is %s in %s, and %s in %s. Store it alike, or rename one"
                    .formatted(
                        other.field().name(),
                        UnitedFields.describe(own.getFirst().field()),
                        members.all.getFirst().name(),
                        UnitedFields.describe(other.field()),
                        members.all.get(member).name())));
      }
      united =
          new SourceField(both.get(), united.valueWriter(), united.lengths().or(other::lengths));
    }
    SourceField served =
        UnitedFields.serving(united.field(), united.lengths().isPresent(), this::members);
    return served.field().name().equals(SOURCE)
        ? new SourceField(
            served.field().withName(SOURCE + "_column"), served.valueWriter(), served.lengths())
        : served;
  }

  @Override
  Members members() {
    return members;
  }

  public int sourceOf(int sample) {
    return members.placeOf(sample).member();
  }

  /** Returns its sources as the planner knows them. */
  public List<MixtureSource> planned() {
    return members.all.stream()
        .map(
            each ->
                new MixtureSource(
                    each.name(),
                    each.catalog().size(),
                    each.fetcher().pieces().filter(_ -> each.fetcher().readsInWindows())))
        .toList();
  }

  @Override
  public boolean isCurrent() {
    return members.all.stream().allMatch(Member::isCurrent);
  }

  @Override
  public String identity() {
    return identity;
  }

  @Override
  public Optional<Labels> labels() {
    return labels;
  }

  @Override
  public Annotations annotations() {
    return annotations;
  }

  @Override
  public List<SourceField> sourceFields() {
    return fields;
  }

  @Override
  public OptionalInt maxPathBytes() {
    List<OptionalInt> own = sources().stream().map(Catalog::maxPathBytes).toList();
    return own.contains(OptionalInt.empty())
        ? OptionalInt.empty()
        : own.stream().mapToInt(OptionalInt::orElseThrow).max();
  }

  @Override
  public String path(int sample) {
    Members.Place place = members.placeOf(sample);
    return place.catalog().path(place.sample());
  }
}
