import ai.djl.basicdataset.cv.classification.ImageFolder;
import ai.djl.modality.cv.transform.Normalize;
import ai.djl.modality.cv.transform.ToTensor;
import ai.djl.modality.cv.util.NDImageUtils;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.training.dataset.Batch;
import java.nio.file.Path;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;

/** DjlJob FOLDER BATCH_SIZE THREADS: reads DJL's ImageFolder for ever, and prints each batch's size. */
final class DjlJob {
  private static final int SIZE = 224;

  private DjlJob() {}

  static void main(String[] arguments) throws Exception {
    System.setProperty("ai.djl.pytorch.num_threads", "1");
    ImageFolder folder =
        ImageFolder.builder()
            .setRepositoryPath(Path.of(arguments[0]))
            .addTransform(DjlJob::cropAndFlip)
            .addTransform(new ToTensor())
            .addTransform(
                new Normalize(
                    new float[] {0.485f, 0.456f, 0.406f}, new float[] {0.229f, 0.224f, 0.225f}))
            .setSampling(Integer.parseInt(arguments[1]), true)
            .optPrefetchNumber(Integer.parseInt(arguments[2]) + 1)
            .build();
    ExecutorService threads =
        Executors.newFixedThreadPool(
            Integer.parseInt(arguments[2]), Thread.ofPlatform().daemon().factory());
    try (NDManager manager = NDManager.newBaseManager()) {
      while (true) {
        for (Batch batch : folder.getData(manager, threads)) {
          System.out.println(batch.getSize());
          batch.close();
        }
      }
    }
  }

  /** DJL's own random crop sometimes has another size, and its PyTorch engine has no random flip. */
  private static NDArray cropAndFlip(NDArray image) {
    ThreadLocalRandom random = ThreadLocalRandom.current();
    int height = (int) image.getShape().get(0);
    int width = (int) image.getShape().get(1);
    NDArray crop = image;
    for (int attempt = 0; attempt < 10; attempt++) {
      double area = width * height * random.nextDouble(0.08, 1);
      double ratio = Math.exp(random.nextDouble(Math.log(0.75), Math.log(4 / 3.0)));
      int across = (int) Math.round(Math.sqrt(area * ratio));
      int down = (int) Math.round(Math.sqrt(area / ratio));
      if (across > 0 && across <= width && down > 0 && down <= height) {
        int left = random.nextInt(width - across + 1);
        crop = NDImageUtils.crop(image, left, random.nextInt(height - down + 1), across, down);
        break;
      }
    }
    NDArray resized = NDImageUtils.resize(crop, SIZE, SIZE);
    return random.nextBoolean() ? resized.flip(1) : resized;
  }
}
