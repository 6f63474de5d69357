package harness

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Jars lists Maven artifacts as "group:artifact:version", for programs that cannot share Kafka's class path.
type Jars []string

// MirrorMaker is a release behind the broker, so it cannot share its class path.
var MirrorMaker = Jars{"org.apache.kafka:connect-mirror:4.3.1"}

// ClassPath fetches the artifacts, what they depend on, and a logger.
func (j Jars) ClassPath() (string, error) {
	pom := "<project><modelVersion>4.0.0</modelVersion><groupId>weir</groupId><artifactId>jars</artifactId><version>0</version><dependencies>"
	for _, artifact := range slices.Concat(j, Jars{"org.slf4j:slf4j-simple:1.7.36"}) {
		parts := strings.Split(artifact, ":")
		pom += fmt.Sprintf("<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>", parts[0], parts[1], parts[2])
	}
	dir, err := Cached("pom-"+j.digest(), nil, func(dir string) error {
		return os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(pom+"</dependencies></project>"), 0o644)
	})
	if err != nil {
		return "", err
	}
	return mavenJars("jars", filepath.Join(dir, "pom.xml"))
}

func (j Jars) digest() string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(j, " "))))
}

// Compile builds programs/<source> against the artifacts, with every warning an error, and returns the class folder.
func (j Jars) Compile(source string) (string, error) {
	classPath, err := j.ClassPath()
	if err != nil {
		return "", err
	}
	source = Path("programs", source)
	return Cached("classes-"+j.digest(), []string{source}, func(dir string) error { return javac(classPath, dir, source) })
}

func javac(classPath, dir string, sources ...string) error {
	// The path and classfile checks concern other people's jars.
	flags := []string{"-J-XX:TieredStopAtLevel=1", "-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-cp", classPath, "-d", dir}
	_, err := Output(exec.Command("javac", append(flags, sources...)...))
	return err
}

// Java runs a JVM with the artifacts and, unless classes is nil, the folder it returns. args hold any flags, then the main class.
func (j Jars) Java(classes func() (string, error), args ...string) *exec.Cmd {
	classPath, err := j.ClassPath()
	if err == nil && classes != nil {
		var dir string
		dir, err = classes()
		classPath += string(os.PathListSeparator) + dir
	}
	if err != nil {
		return &exec.Cmd{Args: args, Err: err}
	}
	common := []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classPath}
	return exec.Command("java", slices.Concat(quickJVM, common, args)...)
}

// NodeModules installs the packages that programs/javascript locks, and returns their folder.
func NodeModules() (string, error) {
	manifests := []string{Path("programs", "javascript", "package.json"), Path("programs", "javascript", "package-lock.json")}
	dir, err := Cached("node", manifests, func(dir string) error {
		if _, err := Output(exec.Command("cp", append(manifests, dir)...)); err != nil {
			return err
		}
		_, err := Output(exec.Command("npm", "ci", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund"))
		return err
	})
	return filepath.Join(dir, "node_modules"), err
}

// JavaScript runs Node.js in programs/javascript, with the packages of NodeModules. On Linux those include Node.js
// itself, because Debian's is too old for Playwright.
func JavaScript(args ...string) *exec.Cmd {
	modules, err := NodeModules()
	if err != nil {
		return &exec.Cmd{Args: args, Err: err}
	}
	node := "node"
	if runtime.GOOS == "linux" {
		node = filepath.Join(modules, ".bin", "node")
	}
	cmd := exec.Command(node, args...)
	cmd.Dir, cmd.Env = Path("programs", "javascript"), append(os.Environ(), "NODE_PATH="+modules)
	return cmd
}

// PythonWith is Python with the packages of programs/python/<requirements> too.
func PythonWith(requirements, script string, args ...string) *exec.Cmd {
	cmd := Python(script, args...)
	if cmd.Err != nil {
		return cmd
	}
	requirements = Path("programs", "python", requirements)
	dir, err := Cached("python-extra", []string{requirements}, func(dir string) error {
		_, err := Output(exec.Command(cmd.Path, "-m", "pip", "install", "--quiet", "--target", dir, "-r", requirements))
		return err
	})
	cmd.Env, cmd.Err = append(os.Environ(), "PYTHONPATH="+dir), err
	return cmd
}

// Go builds and runs programs/go.
func Go(args ...string) *exec.Cmd {
	sources, err := filepath.Glob(Path("programs", "go", "*.go"))
	if err != nil {
		return &exec.Cmd{Args: args, Err: err}
	}
	dir, err := Cached("go-clients", append(sources, Path("go.mod")), func(dir string) error {
		_, err := Output(exec.Command("go", "build", "-C", Path("programs", "go"), "-o", filepath.Join(dir, "clients")))
		return err
	})
	if err != nil {
		return &exec.Cmd{Args: args, Err: err}
	}
	return exec.Command(filepath.Join(dir, "clients"), args...)
}
