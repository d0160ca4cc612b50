import java.net.InetAddress;
import java.util.Arrays;
import java.security.cert.X509Certificate;
import javax.net.ssl.SSLServerSocket;
import javax.net.ssl.SSLServerSocketFactory;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.SSLSocketFactory;

/** Says whether JaCoCo has changed it, then logs in to itself with the JVM's default key and trust stores. */
class Partner {
  public static void main(String[] args) throws Exception {
    var methods = Arrays.stream(Partner.class.getDeclaredMethods());
    System.out.println("instrumented " + methods.anyMatch(method -> method.getName().equals("$jacocoInit")));

    var loopback = InetAddress.getLoopbackAddress();
    var server = (SSLServerSocket) SSLServerSocketFactory.getDefault().createServerSocket(0, 1, loopback);
    server.setNeedClientAuth(true);
    var client = (SSLSocket) SSLSocketFactory.getDefault().createSocket(loopback, server.getLocalPort());
    new Thread(client::getSession).start();
    var peer = (X509Certificate) ((SSLSocket) server.accept()).getSession().getPeerCertificates()[0];
    System.out.println(peer.getSubjectX500Principal() + " " + peer.getSerialNumber());
  }
}
