package io.batchbus.pipeline;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.cache.Peers;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.source.SourceOpener;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.OptionException;
import io.batchbus.pipeline.spec.SpecJson;
import io.batchbus.pipeline.spec.StreamOptions;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.pipeline.spec.Weights;
import io.batchbus.pipeline.storage.Endpoints;
import io.batchbus.protocol.Frame;
import io.batchbus.server.remote.RemoteScheduler;
import io.batchbus.server.source.PipelineSettings;
import io.batchbus.server.source.WeightedSampler;
import io.batchbus.spec.SpecMatcher.Match;
import io.batchbus.spec.StreamSettings;
import java.io.ByteArrayInputStream;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Collectors;

/**
 * A spec together with the listing of its source. It can tell whether another spec asks for the
 * same.
 */
public record ListedStream(StreamSpec spec, CatalogSource source) {
  private static final long MIN_SKIPPED = 100;
  private static final long SAMPLES_PER_SKIPPED = 100;

  static ListedStream list(StreamSpec spec, Optional<Peers> peers, Consumer<String> warn) {
    CatalogSource source = new SourceOpener(spec, peers, true).open(warn);
    if (spec.options().isSet(Option.BALANCE_CLASSES) && !source.hasLabels()) {
      throw new BatchbusException(
          "--balance-classes needs labels, and the source has none. Name them with --label-column");
    }
    return new ListedStream(spec, source);
  }

  /** {@code adder} starts a spec with another recipe beside it, and returns its name or nothing. */
  PipelineSettings pipeline(Optional<RemoteScheduler> remote, Function<StreamSpec, String> adder) {
    StreamOptions options = spec.options();
    long defaultSkipped = Math.max(MIN_SKIPPED, source.size() / SAMPLES_PER_SKIPPED);
    return new PipelineSettings(
        source,
        options.threads(),
        options.failsOnError() ? 0 : options.number(Option.MAX_SKIPPED).orElse(defaultSkipped),
        Weights.of(spec, source).map(WeightedSampler::new),
        options.mixing(),
        options.isSet(Option.RESCAN),
        remote,
        Optional.of((json, adds) -> match(json, adds ? adder : _ -> "")));
  }

  StreamSettings settings() {
    return spec.options().settings(spec.shuffles(), spec.shown(), Devices.checked(spec.options()));
  }

  /**
   * Returns whether that spec's recipe can be served from this listing. How pieces are read depends
   * on the order.
   */
  boolean canShareWith(StreamSpec other) {
    return !source.recipeFields().isEmpty()
        && spec.canShareListingWith(other)
        && (spec.recipe().canMoveAnnotations() == other.recipe().canMoveAnnotations()
            || !source.mayHaveMasks())
        && (source.pieces().isEmpty() || spec.shuffles() == other.shuffles());
  }

  /** Returns what must be equal for two machines to make the same rows. Their paths may differ. */
  public Map<String, String> rowSettings() {
    Map<String, String> settings = new HashMap<>();
    spec.rowSettings().forEach(setting -> settings.put(setting.name(), setting.value()));
    settings.put("dataset", source.numbering());
    settings.put(
        "row",
        source.fields().stream()
            .map(field -> field.name() + " " + field.typeName() + field.shape())
            .collect(Collectors.joining(", ")));
    settings.put("labelling", "#" + source.contents());
    return settings;
  }

  private Match match(byte[] json, Function<StreamSpec, String> adder) {
    StreamSpec caller;
    try {
      caller = SpecJson.read(new ByteArrayInputStream(json));
    } catch (OptionException | BatchbusException e) {
      // The caller's own server will name the mistake.
      return new Match(List.of(new Frame.Difference("spec", "valid", "not valid")), false, "");
    }
    List<Frame.Difference> differences = spec.differencesFrom(caller);
    if (differences.isEmpty()) {
      differences = endpointDifferences(caller);
    } else if (canShareWith(caller) && endpointDifferences(caller).isEmpty()) {
      return new Match(differences, false, adder.apply(caller));
    }
    if (!differences.isEmpty()
        || caller.options().isSet(Option.SAME_LISTING)
        || source.isCurrent()) {
      return new Match(differences, false, "");
    }
    return new Match(
        List.of(new Frame.Difference("source", "an earlier version", "the current one")),
        spec.options().isSet(Option.ON_DEMAND),
        "");
  }

  private List<Frame.Difference> endpointDifferences(StreamSpec caller) {
    return source.isRemote() || spec.source().contains("://")
        ? Endpoints.differencesFrom(caller.options().text(Option.ENDPOINTS).orElse(""))
        : List.of();
  }
}
