import ij.CompositeImage;
import ij.IJ;
import ij.ImagePlus;
import ij.ImageStack;
import ij.io.FileSaver;
import ij.measure.Calibration;
import ij.process.*;
import java.awt.Color;
import java.util.*;

/** Answers each line "request TAB path" with a line of JSON. */
public class AskImageJ {
    public static void main(String[] arguments) {
        Scanner lines = new Scanner(System.in);
        while (lines.hasNextLine()) {
            String[] words = lines.nextLine().split("\t");
            if (!words[0].equals("describe")) {
                new FileSaver(make(words[0])).saveAsTiff(words[1]);
            }
            System.out.println(describe(IJ.openImage(words[1])));
        }
    }

    /** Two noisy halves, at the given stored values. */
    static ImageProcessor halves(ImageProcessor plane, int left, int right, int seed) {
        Random random = new Random(seed);
        for (int i = 0; i < plane.getPixelCount(); i++) {
            plane.set(i, (int) Math.round((i % 48 < 24 ? left : right) + 5 * random.nextGaussian()));
        }
        return plane;
    }

    static ImagePlus make(String kind) {
        ImagePlus image = new ImagePlus("", halves(new ByteProcessor(48, 40), 60, 180, 0));
        if (kind.equals("signed")) {
            image = new ImagePlus("", halves(new ShortProcessor(48, 40), 32268, 33268, 0));
            image.getCalibration().setSigned16BitCalibration();
        } else if (kind.startsWith("function ")) {
            int function = Integer.parseInt(kind.substring(9));
            double[] all = function == 4 ? new double[] {2, 0.01} : new double[] {2, 1.5, 90, 40};
            double[] used = Arrays.copyOf(all, function == 1 ? 3 : function == 7 ? 4 : 2);
            image.getCalibration().setFunction(function, used, "units");
        } else if (kind.equals("red")) {
            image = new ImagePlus("", halves(new ShortProcessor(48, 40), 600, 1800, 0));
            image.getProcessor().setLut(LUT.createLutFromColor(Color.red));
        } else if (kind.equals("green")) {
            image.getProcessor().setLut(LUT.createLutFromColor(Color.green));
        } else if (kind.equals("inverted 16-bit")) {
            image = new ImagePlus("", halves(new ShortProcessor(48, 40), 600, 1800, 0));
            image.getProcessor().invertLut();
        } else if (kind.equals("inverted")) {
            image.getProcessor().invertLut();
        } else if (kind.equals("8-bit color")) {
            ColorProcessor colours = new ColorProcessor(48, 40);
            colours.setChannel(1, (ByteProcessor) halves(new ByteProcessor(48, 40), 200, 40, 1));
            colours.setChannel(2, (ByteProcessor) halves(new ByteProcessor(48, 40), 90, 120, 2));
            colours.setChannel(3, (ByteProcessor) halves(new ByteProcessor(48, 40), 30, 220, 3));
            image = new ImagePlus("", new MedianCut((int[]) colours.getPixels(), 48, 40).convertToByte(256));
        } else if (kind.equals("hyperstack")) {
            ImageStack stack = new ImageStack(48, 40);
            for (int i = 0; i < 12; i++) {
                stack.addSlice("plane " + i, halves(new ShortProcessor(48, 40), 500 + 1000 * (i % 2), 900, i));
            }
            image = new ImagePlus("", stack);
            image.setDimensions(2, 3, 2);
            image = new CompositeImage(image, CompositeImage.COMPOSITE);
            ((CompositeImage) image).setChannelLut(LUT.createLutFromColor(Color.cyan), 2);
            Calibration size = image.getCalibration();
            size.setUnit("\u03BCm");
            size.setYUnit("nm");
            size.setTimeUnit("min");
            size.pixelWidth = 0.25;
            size.pixelHeight = 500;
            size.frameInterval = 3;
            size.xOrigin = 12;
        }
        return image;
    }

    static String text(String plain) {
        StringBuilder escaped = new StringBuilder("\"");
        for (char letter : String.valueOf(plain).toCharArray()) {
            escaped.append(String.format("\\u%04x", (int) letter));
        }
        return escaped + "\"";
    }

    static String describe(ImagePlus image) {
        Calibration size = image.getCalibration();
        List<Double> means = new ArrayList<>();
        List<String> labels = new ArrayList<>();
        for (int n = 1; n <= image.getStackSize(); n++) {
            ImageProcessor plane = image.getStack().getProcessor(n);
            plane.setRoi(4, 4, 16, 32);
            means.add(ImageStatistics.getStatistics(plane, ImageStatistics.MEAN, size).mean);
            labels.add(text(image.getStack().getSliceLabel(n)));
        }
        List<String> tops = new ArrayList<>();
        for (LUT table : image.getLuts()) {
            tops.add(text(String.format("%06X", table.getRGB(255) & 0xFFFFFF)));
        }
        ColorProcessor shown = image.getProcessor().convertToColorProcessor();
        List<Double> colour = new ArrayList<>();
        for (int channel = 1; channel <= 3; channel++) {
            ImageProcessor plane = shown.getChannel(channel, null);
            plane.setRoi(4, 4, 16, 32);
            colour.add(plane.getStats().mean);
        }
        return "{\"czt\": " + List.of(image.getNChannels(), image.getNSlices(), image.getNFrames())
            + ", \"steps\": " + List.of(size.pixelWidth, size.pixelHeight, size.pixelDepth, size.frameInterval)
            + ", \"units\": " + List.of(text(size.getXUnit()), text(size.getYUnit()), text(size.getZUnit()), text(size.getTimeUnit()))
            + ", \"corner\": " + List.of(size.getX(0), size.getY(0), size.getZ(0))
            + ", \"bits\": " + image.getBitDepth() + ", \"means\": " + means + ", \"labels\": " + labels
            + ", \"luts\": " + tops + ", \"colour\": " + colour + "}";
    }
}
