package harness

import (
	"archive/zip"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// classArchive is a class-data sharing archive of the JDK's common classes and Kafka's client. It
// saves about 40% of the processor time of a short tool run, and the suites make many.
var classArchive = sync.OnceValues(func() (string, error) {
	classPath, jarsErr := kafkaClassPath()
	home, homeErr := javaHome()
	if err := errors.Join(jarsErr, homeErr); err != nil {
		return "", err
	}
	const name = "classes.jsa"
	dir, err := Cached("archive", []string{Path("pom.xml"), filepath.Join(home, "release")}, func(dir string) error {
		jdk, jdkErr := os.ReadFile(filepath.Join(home, "lib", "classlist"))
		client, clientErr := classesIn(filepath.Join(filepath.Dir(classPath), "kafka-clients-*[0-9].jar"))
		list := filepath.Join(dir, "classes.txt")
		if err := errors.Join(jdkErr, clientErr, os.WriteFile(list, append(jdk, client...), 0o644)); err != nil {
			return err
		}
		_, err := Output(exec.Command("java", "-Xshare:dump", "-XX:SharedClassListFile="+list,
			"-XX:SharedArchiveFile="+filepath.Join(dir, name), "-cp", classPath))
		return err
	})
	return filepath.Join(dir, name), err
})

func javaHome() (string, error) {
	settings, err := exec.Command("java", "-XshowSettings:properties", "-version").CombinedOutput()
	if match := regexp.MustCompile(`java\.home = (.+)`).FindSubmatch(settings); match != nil {
		return string(match[1]), err
	}
	return "", errors.Join(errors.New("java does not say where it is installed"), err)
}

// classesIn lists, one to a line, the classes of the jars that match a pattern.
func classesIn(pattern string) (string, error) {
	paths, err := filepath.Glob(pattern)
	var list strings.Builder
	for _, path := range paths {
		jar, openErr := zip.OpenReader(path)
		if openErr != nil {
			return "", openErr
		}
		for _, file := range jar.File {
			if class, isClass := strings.CutSuffix(file.Name, ".class"); isClass {
				list.WriteString(class + "\n")
			}
		}
		err = errors.Join(err, jar.Close())
	}
	return list.String(), err
}
