import java.util.zip.Deflater;

/** Java with known shares of its time. Its argument is the milliseconds to run for. */
public class Shapes {
    static final byte[] DATA = new byte[20000];
    static long sink;

    static long heavy() {
        long sum = sink;
        for (int i = 0; i < 300000; i++) sum = (sum * 31 + i) % 1000003;
        return sum;
    }

    static long light() {
        long sum = sink;
        for (int i = 0; i < 100000; i++) sum = (sum * 31 + i) % 1000003;
        return sum;
    }

    static int squeeze() {
        Deflater deflater = new Deflater();
        deflater.setInput(DATA);
        deflater.finish();
        int size = deflater.deflate(new byte[DATA.length]);
        deflater.end();
        return size;
    }

    static void nap() throws InterruptedException {
        Thread.sleep(100);
    }

    public static void main(String[] arguments) throws InterruptedException {
        for (int i = 0; i < DATA.length; i++) DATA[i] = (byte) (i * i % 251);
        System.out.println("ready");
        long end = System.currentTimeMillis() + Long.parseLong(arguments[0]);
        while (System.currentTimeMillis() < end) sink = heavy() + light() + squeeze();
        nap();
    }
}
