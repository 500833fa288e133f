package io.batchbus.pipeline.recipe;

import java.util.List;
import java.util.Map;
import java.util.OptionalInt;

/** The recipes that have names. */
public final class BuiltIn {
  public static final List<String> NAMES =
      List.of("imagenet-train", "imagenet-eval", "cifar-train", "cifar-eval");

  private BuiltIn() {}

  /** Returns one of {@link #NAMES}. With another size, its other lengths keep their proportions. */
  public static Value named(String name, OptionalInt chosenSide) {
    boolean isCifar = name.startsWith("cifar");
    int side = chosenSide.orElse(isCifar ? 32 : 224);
    Object flip = "RandomHorizontalFlip";
    Object centre = sized("CenterCrop", side);
    Object normalize =
        Map.of(
            Catalogue.NAME,
            "Normalize",
            "mean",
            isCifar ? List.of(0.4914, 0.4822, 0.4465) : List.of(0.485, 0.456, 0.406),
            "std",
            isCifar ? List.of(0.2470, 0.2435, 0.2616) : List.of(0.229, 0.224, 0.225));
    Object padded = Map.of(Catalogue.NAME, "RandomCrop", "size", side, "padding", side / 8);
    List<Object> steps =
        switch (name) {
          case "imagenet-train" -> List.of(sized("RandomResizedCrop", side), flip, normalize);
          case "imagenet-eval" -> List.of(sized("Resize", side * 256 / 224), centre, normalize);
          case "cifar-train" -> List.of(sized("Resize", side), centre, padded, flip, normalize);
          case "cifar-eval" -> List.of(sized("Resize", side), centre, normalize);
          default -> throw new IllegalArgumentException("no recipe is named " + name);
        };
    return Value.of(Map.of("image", steps));
  }

  private static Object sized(String step, int side) {
    return Map.of(Catalogue.NAME, step, "size", side);
  }
}
