package io.batchbus.pipeline.spec;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.pipeline.recipe.BuiltInRecipes;
import io.batchbus.pipeline.recipe.CheckedRecipe;
import io.batchbus.pipeline.recipe.step.NearestName;
import io.batchbus.pipeline.sample.TensorElements;
import io.batchbus.pipeline.source.folder.ClassNames;
import io.batchbus.pipeline.storage.Digest;
import io.batchbus.pipeline.storage.Locations;
import io.batchbus.pipeline.storage.Patterns;
import io.batchbus.protocol.Frame.Difference;
import io.batchbus.protocol.Frame.Setting;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * All that is asked of a stream of the built-in pipeline. It is immutable, and has been checked as
 * far as that needs no listing.
 *
 * <p>Two specs with the same canonical form give the same batches of the same listing. That form
 * has the defaults filled in, leaves out what changes only how a stream is run, and takes the
 * recipe, its models, the classes and the weights by their content as it was when the spec was
 * made. It holds no password or signature.
 */
public final class StreamSpec {
  /** A job must not lose the cache or the threads that it asked for to another recipe's server. */
  private static final List<Option> SERVER_OPTIONS =
      List.of(
          Option.CACHE,
          Option.CACHE_SIZE,
          Option.CACHE_IN,
          Option.CACHE_DIR,
          Option.THREADS,
          Option.FETCHERS);

  private final String source;
  private final StreamOptions options;
  private final CheckedRecipe recipe;
  private final Optional<List<String>> classes;
  private final List<Setting> data;
  private final List<Setting> shown;

  private StreamSpec(String source, StreamOptions options, CheckedRecipe recipe) {
    this.source = source;
    this.options = options;
    this.recipe = recipe;
    classes = options.path(Option.CLASSES).map(ClassNames::from);
    data =
        Stream.concat(
                recipe.settings().stream(),
                Stream.of(
                    options.setting(Option.LAYOUT, "found"),
                    options.setting(Option.MEDIA_COLUMN, "found"),
                    options.setting(Option.LABEL_COLUMN, "found"),
                    options.setting(Option.BOX_FORMAT, "none"),
                    options.setting(Option.BOX_COLUMN, "found"),
                    options.setting(Option.MASK_COLUMN, "found"),
                    options.setting(Option.CACHE_MAX_SIDE, "none"),
                    new Setting("exif", options.isSet(Option.IGNORE_EXIF) ? "ignored" : "applied")))
            .toList();
    List<Setting> all = new ArrayList<>(List.of(new Setting("source", canonicalText(source))));
    all.addAll(data);
    all.addAll(
        List.of(
            new Setting("classes", classes.map(StreamSpec::canonicalText).orElse("its own")),
            new Setting(
                "base", options.text(Option.BASE).map(StreamSpec::canonicalText).orElse("its own")),
            options.setting(Option.SHUFFLE_WINDOW, ""),
            new Setting("weights", Weights.canonicalText(options)),
            options.setting(Option.BUCKET_BY, "none"),
            options.setting(Option.RESCAN, "no"),
            options.setting(Option.ON_ERROR, ""),
            options.setting(Option.LISTEN, "none"),
            options.setting(Option.PEERS, "none"),
            new Setting("remote-threads", String.valueOf(options.remoteThreads())),
            options.setting(Option.TLS, "none")));
    if (options.isGiven(Option.MIXTURE)) {
      all.add(
          new Setting(
              "mixture",
              Units.count(sources().size(), "source")
                  + " #"
                  + Digest.of(List.of(options.text(Option.MIXTURE).orElseThrow()))));
      all.add(options.setting(Option.SHARES, "each job's own"));
      all.add(options.setting(Option.EPOCH_LENGTH, "each job's own"));
    }
    all.addAll(options.delivery(shuffles()));
    shown = List.copyOf(all);
  }

  /**
   * Takes options as they were typed. It throws one {@link OptionException} for all their errors
   * and those collected so far, or a {@link MisuseException}.
   */
  public static StreamSpec of(String source, Map<Option, String> given, OptionErrors errors) {
    String name = given.getOrDefault(Option.RECIPE, Option.RECIPE.defaultValue().orElseThrow());
    boolean isBuiltIn =
        !given.containsKey(Option.RECIPE_JSON) && BuiltInRecipes.NAMES.contains(name);
    StreamOptions options = check(source, given, isBuiltIn, errors);
    return new StreamSpec(source, options, readRecipe(options, isBuiltIn));
  }

  /** Takes a recipe that is made in code, for the element type that the options ask for. */
  public static StreamSpec of(
      String source,
      Map<Option, String> given,
      Function<Optional<ElementType>, CheckedRecipe> recipe) {
    StreamOptions options = check(source, given, false, new OptionErrors());
    return new StreamSpec(source, options, recipe.apply(typeOf(options)));
  }

  private static StreamOptions check(
      String source, Map<Option, String> given, boolean isBuiltIn, OptionErrors errors) {
    if (!isBuiltIn && given.containsKey(Option.SIZE)) {
      errors.add("--size is for the built-in recipes. Change the recipe's own sizes");
    }
    if (source.isEmpty()
        || (given.containsKey(Option.MIXTURE) && Patterns.parts(source).contains(""))) {
      errors.add("SOURCE is empty. Name a folder, or . for this one");
    }
    return new StreamOptions(given, errors);
  }

  private static Optional<ElementType> typeOf(StreamOptions options) {
    return TensorElements.TYPES.stream()
        .filter(each -> options.is(Option.DTYPE, each.toString()))
        .findAny();
  }

  private static CheckedRecipe readRecipe(StreamOptions options, boolean isBuiltIn) {
    Optional<ElementType> type = typeOf(options);
    Optional<String> text = options.text(Option.RECIPE_JSON);
    String name = options.text(Option.RECIPE).orElseThrow();
    try {
      if (text.isPresent()) {
        Path folder = options.path(Option.RECIPE_FOLDER).orElse(Path.of(""));
        CheckedRecipe recipe =
            CheckedRecipe.ofLoad(RecipeJson.read(text.get()), folder, type, options.stallTimeout());
        if (recipe.hasPython() && options.remoteThreads() > 0) {
          throw new BatchbusException(
              "remote workers cannot run the recipe's Python steps. Leave listen and remote_threads out");
        }
        return recipe;
      }
      if (isBuiltIn) {
        return CheckedRecipe.named(
            name,
            options.count(Option.SIZE).map(OptionalInt::of).orElse(OptionalInt.empty()),
            type);
      }
      if (name.indexOf('\0') >= 0 || !Files.isRegularFile(Path.of(name))) {
        throw new BatchbusException(
            Printable.of(
                "the recipe \"%s\" is no file, and is not built in. %s"
                    .formatted(name, NearestName.hint(name, BuiltInRecipes.NAMES))));
      }
      return CheckedRecipe.read(Path.of(name), type);
    } catch (BatchbusException e) {
      throw new MisuseException(e);
    }
  }

  /** A URL's query may select other data and may be secret, so only its digest is shown. */
  private static String canonicalText(String location) {
    String shown = Locations.shown(location);
    String lasting = Locations.lasting(location);
    return shown.equals(lasting) ? shown : shown + " #" + Digest.of(List.of(lasting));
  }

  private static String canonicalText(List<String> classes) {
    return Units.count(classes.size(), "class") + " #" + Digest.of(classes);
  }

  /** Returns it as it was typed, with any signature. */
  public String source() {
    return source;
  }

  /** Returns the sources of a mixture; otherwise none. */
  public List<String> sources() {
    return Mixtures.split(source, options);
  }

  public StreamOptions options() {
    return options;
  }

  public CheckedRecipe recipe() {
    return recipe;
  }

  /** Returns the names that give the labels, if they are not the source's own. */
  public Optional<List<String>> classes() {
    return classes;
  }

  public boolean shuffles() {
    return options.isGiven(Option.SHUFFLE)
        ? options.isSet(Option.SHUFFLE)
        : options.isWeighted()
            || options.isGiven(Option.BUCKET_BY)
            || options.isGiven(Option.MIXTURE)
            || recipe.augments();
  }

  /** Returns the settings that make a sample into its row, wherever the source lies. */
  public List<Setting> rowSettings() {
    return data;
  }

  /** Returns the settings for clients and for people. */
  public List<Setting> shown() {
    return shown;
  }

  /** Returns the canonical form. */
  public Map<String, String> canonical() {
    Map<String, String> form = new LinkedHashMap<>();
    shown.forEach(setting -> form.put(setting.name(), setting.value()));
    // A job without seed= is seeded by torch, which is not the same as seed=0.
    if (options.isSet(Option.ON_DEMAND) && !options.isGiven(Option.SEED)) {
      form.put("seed", "none");
    }
    return form;
  }

  /**
   * Returns whether one listing, with its caches, serves both. They may differ in their recipes and
   * in whether they shuffle. A networked stream has its listing to itself.
   */
  public boolean canShareListingWith(StreamSpec other) {
    Set<String> mayDiffer = new HashSet<>(Set.of("shuffle"));
    Stream.concat(recipe.settings().stream(), other.recipe.settings().stream())
        .forEach(setting -> mayDiffer.add(setting.name()));
    return differencesFrom(other).stream().allMatch(each -> mayDiffer.contains(each.name()))
        && recipe.kind().equals(other.recipe.kind())
        && SERVER_OPTIONS.stream()
            .allMatch(each -> options.setting(each, "").equals(other.options.setting(each, "")))
        && !(options.isGiven(Option.RANKS) || options.listens());
  }

  /**
   * Returns whether two specs of one listing can also have their blocks planned together. In
   * lockstep, one recipe would hold the other up. Each stream of a growing source has its own size.
   */
  public boolean canShareBlocksWith(StreamSpec other) {
    return shuffles() == other.shuffles()
        && (shuffles() || recipe.augments() == other.recipe.augments())
        && !options.isLockstep()
        && !options.isSet(Option.RESCAN);
  }

  /** Returns how a caller's spec differs from this one. An omitted seed that is random fits any. */
  public List<Difference> differencesFrom(StreamSpec caller) {
    Map<String, String> there = canonical();
    Map<String, String> here = caller.canonical();
    return Stream.concat(there.keySet().stream(), here.keySet().stream())
        .distinct()
        .filter(name -> !(name.equals("seed") && caller.options.hasRandomSeed()))
        .map(
            name ->
                new Difference(
                    name, there.getOrDefault(name, "none"), here.getOrDefault(name, "none")))
        .filter(each -> !each.there().equals(each.here()))
        .map(Differences::shorten)
        .toList();
  }
}
