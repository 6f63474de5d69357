package authentication

import (
	"bytes"
	"crypto/rand"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/weirmq/weir/compat-tests/harness"
)

// Each client commits a transaction over three replicated partitions and reads it back in a group, so
// replica fetches and markers cross the secured links too. The programs then try the same with a
// password or certificate that must fail.
func TestClientsLogInEveryWay(t *testing.T) {
	s := shared(t)
	prefix := grant(t, s, "alice", "ANONYMOUS")
	wrong := h.Login{Listener: h.SASLListener, Mechanism: "SCRAM-SHA-256", User: "alice", Secret: "wrong"}
	program := func(name string, file func(h.Login) string, command func(args ...string) *exec.Cmd) {
		t.Run("3-nodes/"+name, func(t *testing.T) {
			args, want := []string{prefix + name}, ""
			for _, login := range h.Logins("alice") {
				createTopic(t, s.Client(t, asAdmin), prefix+name+login.String(), 3)
				args, want = append(args, file(login)), want+login.String()+" read 3\n"
			}
			require.Equal(t, want+"SCRAM-SHA-256 refused\n", h.Run(t, command(append(args, file(wrong))...)))
		})
	}
	program("java", s.JavaProperties, func(args ...string) *exec.Cmd {
		return withTokenURL(h.Java("SecuredClient", args...), s.TokenURL("alice"))
	})
	program("confluent-kafka", s.LibrdkafkaProperties, func(args ...string) *exec.Cmd { return h.Python("secured_client.py", args...) })
	t.Run("3-nodes/franz-go", func(t *testing.T) {
		for _, login := range h.Logins("alice") {
			t.Run(login.String(), func(t *testing.T) { roundTrip(t, s, login, prefix+"go"+login.String()) })
		}
		require.ErrorIs(t, s.Client(t, wrong).Ping(h.Context(t)), kerr.SaslAuthenticationFailed)
	})
}

func withTokenURL(cmd *exec.Cmd, url string) *exec.Cmd {
	cmd.Env = append(cmd.Environ(), h.AllowJavaURLs(url))
	return cmd
}

// roundTrip's records range from a part of one TLS record to many writes of the broker.
func roundTrip(t *testing.T, s *h.Secured, login h.Login, name string) {
	createTopic(t, s.Client(t, login), name, 3)
	producer := s.Client(t, login, kgo.TransactionalID(name), kgo.DefaultProduceTopic(name), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()))
	require.NoError(t, producer.BeginTransaction())
	want := map[int][]byte{}
	var records []*kgo.Record
	for size := 1; size < 900_000; size *= 3 {
		want[size] = bytes.Repeat([]byte(rand.Text()), size)[:size]
		records = append(records, kgo.SliceRecord(want[size]))
	}
	require.NoError(t, producer.ProduceSync(h.Context(t), records...).FirstErr())
	require.NoError(t, producer.EndTransaction(h.Context(t), kgo.TryCommit))
	consumer := s.Client(t, login, kgo.ConsumerGroup(name), kgo.ConsumeTopics(name), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for ctx := h.Context(t); len(want) > 0; {
		fetches := consumer.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for _, record := range fetches.Records() {
			require.True(t, bytes.Equal(want[len(record.Value)], record.Value), "the record of %d bytes", len(record.Value))
			delete(want, len(record.Value))
		}
	}
}

func TestEveryLoginGivesItsOwnUser(t *testing.T) {
	s := shared(t)
	topic := grant(t, s, "alice")
	for _, user := range h.Users {
		for _, login := range h.Logins(user) {
			conn := s.Connect(t, login)
			if login.Mechanism != "" {
				require.Zero(t, logIn(t, conn, s.SASL(login)).ErrorCode)
			}
			require.Equal(t, login.User == "alice", sees(t, conn, topic), "%s as %q", login, login.User)
		}
	}
}

func TestKafkaConfigsManagesSCRAMUsers(t *testing.T) {
	s := shared(t)
	configs := func(args ...string) string {
		return h.Run(t, h.Tool("kafka-configs", append([]string{
			"--bootstrap-server", s.Addrs(h.SASLListener)[0], "--entity-type", "users", "--entity-name", "carol=1,x",
			"--command-config", s.JavaProperties(h.Login{Listener: h.SASLListener, Mechanism: "PLAIN", User: h.Admin}),
		}, args...)...))
	}
	accepted := func() bool {
		login := h.Login{Listener: h.BareListener, Mechanism: "SCRAM-SHA-512", User: "carol=1,x", Secret: "s3cret"}
		return logIn(t, s.Connect(t, login), s.SASL(login)).ErrorCode == 0
	}
	require.False(t, accepted())
	configs("--alter", "--add-config", "SCRAM-SHA-512=[iterations=8192,password=s3cret]")
	h.Until(t, "the user to be let in", accepted)
	require.Contains(t, configs("--describe"), "SCRAM-SHA-512=iterations=8192")
	configs("--alter", "--delete-config", "SCRAM-SHA-512")
	h.Until(t, "the user to be refused", func() bool { return !accepted() })
	for _, n := range s.Nodes {
		require.False(t, strings.Contains(n.Log(), "s3cret") || strings.Contains(n.Log(), "-password"), "a password is in the log")
	}
}
