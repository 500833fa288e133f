package io.batchbus.pipeline.image;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.fetch.SampleFetcher;
import io.batchbus.pipeline.image.decode.ImageDecoder;
import io.batchbus.pipeline.image.decode.Picture;
import io.batchbus.pipeline.image.decode.Pixels;
import io.batchbus.pipeline.image.decode.Reduction;
import io.batchbus.pipeline.image.decode.Region;
import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.sample.DecodeOptions;
import io.batchbus.pipeline.sample.Output;
import io.batchbus.pipeline.sample.SamplePreparer;
import io.batchbus.pipeline.sample.StageTimer;
import io.batchbus.pipeline.sample.VaryingTensors;
import io.batchbus.pipeline.source.catalog.Box;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.RowSchema;
import io.batchbus.source.StoredSample;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Stream;

/** Decodes the part of an image that any view needs, once, and renders each view from that. */
final class ImagePreparer implements SamplePreparer {
  private final SampleFetcher fetcher;
  private final DecodeOptions options;
  private final List<ImageField> fields;
  private final Optional<AnnotationFields> annotations;
  private final Map<Field, RowSchema.Role> extras = new LinkedHashMap<>();

  ImagePreparer(SampleFetcher fetcher, DecodeOptions options, List<Output<?>> outputs) {
    this.fetcher = fetcher;
    this.options = options;
    ImageDecoder.loadLibraries();
    try (ImageLoader loader = new ImageLoader(fetcher, options)) {
      Probe<Size> size = sample -> loader.read(sample, StoredSample.NOTHING).size();
      fields =
          outputs.stream().map(each -> ImageField.ofStill(each, fetcher.catalog(), size)).toList();
      Probe<StoredSample> stored = sample -> loader.read(sample, StoredSample.NOTHING).stored();
      annotations =
          fetcher.catalog().annotations().arePresent()
              ? Optional.of(new AnnotationFields(fields.getFirst(), options, stored))
              : Optional.empty();
    }
    annotations.ifPresent(
        own -> own.fields().forEach(field -> extras.put(field, own.roleOf(field))));
    fields.forEach(
        each -> each.sizeField().ifPresent(field -> extras.put(field, RowSchema.Role.ON_REQUEST)));
    for (Output<?> output : outputs) {
      if (extras().containsKey(output.name())) {
        throw new BatchbusException(
            "the stream has a field %s of its own. Give the recipe's another name"
                .formatted(output.name()));
      }
    }
  }

  @Override
  public List<Field> fields() {
    return Stream.concat(
            fields.stream().map(each -> each.field(List.of())), extras.keySet().stream())
        .toList();
  }

  @Override
  public Map<String, RowSchema.Role> extras() {
    Map<String, RowSchema.Role> roles = new LinkedHashMap<>();
    extras.forEach((field, role) -> roles.put(field.name(), role));
    return roles;
  }

  @Override
  public Map<String, VaryingTensors> varying() {
    Map<String, VaryingTensors> varying = new HashMap<>();
    fields.forEach(
        field -> field.varying().ifPresent(each -> varying.put(field.output().name(), each)));
    return varying;
  }

  @Override
  public Worker newWorker() {
    return new ImageWorker();
  }

  private final class ImageWorker implements Worker {
    private final ImageLoader loader = new ImageLoader(fetcher, options);
    private final Renderer renderer = new Renderer();
    private final Optional<MaskReader> masks = annotations.flatMap(AnnotationFields::newMaskReader);
    private final List<ImageField.OutputView> views =
        fields.stream().flatMap(ImageField::newViews).toList();

    @Override
    public StoredSample write(int sample, StoredSample fetched, List<Target> targets)
        throws BadSampleException {
      ImageLoader.LoadedImage image = loader.read(sample, fetched);
      Picture picture = image.picture();
      Map<Integer, List<Renderer.Request>> byFactor = new TreeMap<>();
      Region all = null;
      List<Runnable> afterwards = new ArrayList<>();
      for (Target target : targets) {
        Optional<List<Box>> boxes =
            ((ImageWorker) target.worker()).annotate(sample, image, target, afterwards);
        int place = 0;
        for (ImageField.OutputView each : ((ImageWorker) target.worker()).views) {
          ImageView view = each.draw(sample, image.size(), boxes, target.random().at(place++));
          Reduction reduction = picture.reduction(view.maxReduction());
          Region needed = view.prepare(reduction);
          all = all == null ? reduction.toFull(needed) : all.with(reduction.toFull(needed));
          byFactor
              .computeIfAbsent(reduction.factor(), _ -> new ArrayList<>())
              .add(new Renderer.Request(view, needed, each.tensor(target.row()), target.spentNs()));
        }
      }
      picture.load(Objects.requireNonNull(all));
      for (Map.Entry<Integer, List<Renderer.Request>> alike : byFactor.entrySet()) {
        render(picture, alike.getKey(), alike.getValue());
      }
      afterwards.forEach(Runnable::run);
      return image.stored();
    }

    /** Reads a sample's annotations, and adds their writing, which must wait for its picture. */
    private Optional<List<Box>> annotate(
        int sample, ImageLoader.LoadedImage image, Target target, List<Runnable> afterwards)
        throws BadSampleException {
      if (annotations.isEmpty()) {
        return Optional.empty();
      }
      AnnotationFields.Annotated found = annotations.get().read(sample, image, masks);
      StageTimer.end("read annotations");
      afterwards.add(() -> annotations.get().write(found, views.getFirst().view(), target.row()));
      return Optional.of(found.boxes());
    }

    private void render(Picture picture, int factor, List<Renderer.Request> requests)
        throws BadSampleException {
      Region all =
          requests.stream().map(Renderer.Request::region).reduce(Region::with).orElseThrow();
      Pixels pixels = picture.pixels(all, factor);
      StageTimer.end("decode");
      renderer.render(requests, region -> pixels.part(region.within(all)));
    }

    @Override
    public void verify(int sample, StoredSample fetched) throws BadSampleException {
      try {
        loader.read(sample, fetched).whole();
      } finally {
        release();
      }
    }

    @Override
    public void release() {
      loader.release();
    }

    @Override
    public void close() {
      loader.close();
      renderer.close();
      masks.ifPresent(MaskReader::close);
    }
  }
}
